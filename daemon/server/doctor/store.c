#include <sys/stat.h>

#include "server/doctor/checks.h"
#include "store/layout.h"
#include "store/write/segment.h"

static void check_access(DoctorTarget target, const char *store, const struct stat *status, Findings *findings)
{
    /* Reading is all that most commands with --db do. */
    Verdict unwritable = target == TARGET_PRIVATE ? VERDICT_WARNING : VERDICT_FAILURE;
    Error error;
    if (access(store, W_OK) < 0 && (errno != EACCES || target != TARGET_ABSENT_SERVICE || geteuid() == 0)) {
        store_explain_unwritable(store, -errno, &error);
        findings_add(findings, CHECK_STORE, unwritable, "%s", error.message);
    } else if (store_check_space(store, SEGMENT_LOG_BYTES, &error) < 0)
        findings_add(findings, CHECK_STORE, unwritable, "%s", error.message);

    if (target != TARGET_PRIVATE && status->st_mode & (S_IRWXG | S_IRWXO))
        findings_add(findings, CHECK_STORE, VERDICT_WARNING, "%s is open to other users; chmod 700 it", store);
    /* The holder must not look: closing any descriptor of the lock would release it. */
    pid_t holder = target == TARGET_ABSENT_SERVICE ? store_lock_holder(store) : 0;
    if (holder)
        findings_add(findings, CHECK_STORE, VERDICT_WARNING,
                     "a profd (pid %d) is using %s, so no other can start; name its --socket, or stop it", holder,
                     store);
}

bool check_store(DoctorTarget target, const char *store, Findings *findings)
{
    struct stat status;
    int r = stat(store, &status) < 0 || access(store, R_OK) < 0 ? -errno : 0;
    bool is_stand_in = target == TARGET_ABSENT_SERVICE;
    Error error;
    if (is_stand_in && store_check_directory(store, &error) < 0)
        findings_add(findings, CHECK_STORE, VERDICT_FAILURE, "%s", error.message);
    else if (is_stand_in && r == -ENOENT)
        findings_add(findings, CHECK_STORE, VERDICT_OK, "%s is not there yet, and profd creates it", store);
    else if (is_stand_in && r == -EACCES && geteuid() != 0)
        findings_add(findings, CHECK_STORE, VERDICT_UNKNOWN, "%s is for root alone; run profctl doctor with sudo",
                     store);
    else if (r < 0)
        findings_add(findings, CHECK_STORE, VERDICT_FAILURE, "cannot read the store %s: %s; %s", store, strerror(-r),
                     r == -EACCES ? "run as its owner" : "check the path");
    else {
        StoreSize size = store_size(store);
        findings_add(findings, CHECK_STORE, VERDICT_OK, "%s holds %s", store, text_from_bytes(size.bytes).text);
        check_access(target, store, &status, findings);
        return true;
    }
    return false;
}
