#include "base/ownership.h"

#include "base/text.h"

bool owner_is_trusted(uid_t owner)
{
    if (owner == 0 || owner == geteuid())
        return true;

    const char *sudo_text = getenv("SUDO_UID");
    uint64_t sudo_user;
    if (geteuid() != 0 || !sudo_text || text_parse_number(sudo_text, 0, UINT32_MAX, &sudo_user) < 0)
        return false;
    return owner == sudo_user;
}
