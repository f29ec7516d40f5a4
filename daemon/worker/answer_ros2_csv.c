/* The format ros2-csv. The client makes each file, and hands over its descriptor. At most two are open at a time. */
#include "base/io.h"
#include "base/proto.h"
#include "export/ros2_csv.h"
#include "jobs/contract.h"
#include "query/tracks/allocations.h"
#include "query/tracks/heaps.h"
#include "query/tracks/spans.h"
#include "worker/answer.h"

/* Rows are written from here, while they are still in the cache. */
static char rows[HEAP_PIECE_ALLOCATIONS * ROS2_ROW_ROOM_BYTES];
#define CALLS_BATCH_BYTES (128 * KIB)

typedef struct File {
    Ros2FileName name;
    int fd;
    FILE *stream; /* for the lines that are no rows */
    int failure;
} File;

#define FILE_NAMED(text)                                                                                               \
    {                                                                                                                  \
        {text}, .fd = -1                                                                                               \
    }

/* The list of the files, and what those of both commands are made from. */
typedef struct Ros2CsvWriter {
    Report report;
    Tracks tracks;
    Interner names;
    File list;
} Ros2CsvWriter;

static void file_release(File *file)
{
    if (file->stream)
        fclose(file->stream);
    fd_close(&file->fd);
}

static void writer_release(Ros2CsvWriter *writer)
{
    report_release(&writer->report);
    tracks_release(&writer->tracks);
    interner_release(&writer->names);
    file_release(&writer->list);
}

static ssize_t file_write(void *context, const char *bytes, size_t size)
{
    File *file = context;
    if (!file->failure)
        file->failure = io_write_all(file->fd, bytes, size);
    return (ssize_t)size;
}

/* Some file systems tell of a failure only now. */
static int file_close(File *file, Error *error)
{
    fclose(TAKE(file->stream));
    if (close(TAKE_FD(file->fd)) < 0 && !file->failure)
        file->failure = -errno;
    if (file->failure == -EFBIG)
        return error_set(error, -EFBIG,
                         "%s would be larger than a file may be, which is at most %s; write it in parts, with --since "
                         "and --until",
                         file->name.text, text_from_bytes(job_limits[JOB_QUERY].output_bytes).text);
    return file->failure ? error_set(error, -EIO, "cannot write %s: %s", file->name.text, strerror(-file->failure)) : 0;
}

/* It has its name already. */
static int file_open(File *file, Error *error)
{
    Profd__FileToWrite question = PROFD__FILE_TO_WRITE__INIT;
    question.name = file->name.text;
    SCOPED(buffer_release) Buffer packet = {0};
    SCOPED(fds_release) IntArray fds = {0};
    proto_append(&packet, &question.base);
    if (packet.failed)
        return error_memory(error);
    if (io_send(JOB_QUESTION_FD, packet.bytes, packet.size, NULL) < 0 ||
        io_receive(JOB_QUESTION_FD, &(char){0}, 1, &fds) <= 0 || fds.count != 1)
        return error_set(error, -EIO, "the client did not make the file %s; the format needs a socket with the request",
                         file->name.text);
    file->fd = TAKE_FD(fds.items[0]);
    /* Not fdopen, which asks for the descriptor's flags. A confined worker may not. */
    file->stream = fopencookie(file, "w", (cookie_io_functions_t){.write = file_write});
    return file->stream ? 0 : error_memory(error);
}

READS_TRACKS static int write_calls(Ros2CsvWriter *writer, const SelectedTrack *track, Error *error)
{
    Labels labels = labels_in(&track->labels);
    SCOPED(file_release) File file = FILE_NAMED("");
    if (ros2_name_callback_file(&writer->names, labels, &file.name) < 0)
        return error_memory(error);
    int r = file_open(&file, error);
    if (r < 0)
        return r;
    ros2_write_callback(writer->list.stream, labels, &track->spans, file.name.text);
    ros2_write_calls_heading(file.stream, labels);
    fflush(file.stream);

    char *at = rows;
    DecimalRun times = {0};
    TimeRange range = writer->tracks.range;
    SPANS_EACH(span, track) {
        if (!span_is_call_in(&span, range))
            continue;
        at = ros2_put_call(at, &span, &times);
        if (at >= rows + CALLS_BATCH_BYTES) {
            file_write(&file, rows, (size_t)(at - rows));
            at = rows;
        }
    }
    file_write(&file, rows, (size_t)(at - rows));
    return file_close(&file, error);
}

/* A heap's rows come from the last to the first, so its file is written from its end. */
typedef struct Prepending {
    File *file;
    int64_t room_bytes; /* between the heading and the rows so far */
} Prepending;

static int prepend(void *context, const HeapChange *allocations, size_t count, UNUSED Error *error)
{
    Prepending *prepending = context;
    File *file = prepending->file;
    size_t size = (size_t)(ros2_put_allocations(rows, allocations, count) - rows);
    prepending->room_bytes -= (int64_t)size;
    if (!size || prepending->room_bytes < 0)
        return 0;
    if (lseek(file->fd, (off_t)strlen(ROS2_ALLOCATIONS_HEADING) + prepending->room_bytes, SEEK_SET) < 0 &&
        !file->failure)
        file->failure = -errno;
    file_write(file, rows, size);
    return file->failure ? file_close(file, error) : 0;
}

static int refuse_holes(const SelectedTrack *track, Error *error)
{
    return error_set(error, -EBADMSG,
                     "the releases of process %s do not fit its allocations, as when some were not stored, so their "
                     "durations cannot be told; leave it out with '{pid!=\"%s\"}'",
                     track_label(track, LABEL_PID), track_label(track, LABEL_PID));
}

static int write_allocations(Ros2CsvWriter *writer, const SelectedTrack *track, Error *error)
{
    Labels labels = labels_in(&track->labels);
    SCOPED(file_release) File file = FILE_NAMED("");
    if (track->heap.has_holes)
        return refuse_holes(track, error);
    if (ros2_name_heap_file(&writer->names, labels, &file.name) < 0)
        return error_memory(error);
    int r = file_open(&file, error);
    if (r < 0)
        return r;
    ros2_write_heap(writer->list.stream, labels, &track->heap, track->plan.lifetimes_ns, file.name.text);
    file_write(&file, ROS2_ALLOCATIONS_HEADING, strlen(ROS2_ALLOCATIONS_HEADING));
    Prepending prepending = {&file, (int64_t)ros2_allocations_size(&track->heap, &track->plan)};
    r = allocations_each_backwards(track, writer->tracks.range, prepend, &prepending, error);
    if (r < 0)
        return r;
    if (prepending.room_bytes)
        return refuse_holes(track, error);
    return file_close(&file, error);
}

static int write_files(const Profd__QueryJob *job, Ros2CsvWriter *writer, size_t limit, const char *heading,
                       int (*write_track)(Ros2CsvWriter *, const SelectedTrack *, Error *), Error *error)
{
    Report *report = &writer->report;
    tracks_limit(&writer->tracks, limit, report);
    if (report->table.failed)
        return error_memory(error);
    int r = file_open(&writer->list, error);
    if (r < 0)
        return r;
    fputs(heading, writer->list.stream);
    ARRAY_EACH(track, &writer->tracks.all) {
        r = write_track(writer, track, error);
        if (r < 0)
            return r;
    }

    r = tracks_check(&writer->tracks, error);
    if (r < 0)
        return r;
    r = file_close(&writer->list, error);
    if (r < 0)
        return r;
    r = answer_add_notes(job, &report->quality, error);
    if (r < 0)
        return r;
    return answer_finish_with_figures(&report->quality, quality_describe_missing, PLAIN_DONE, error);
}

int answer_callback_files(const Profd__QueryJob *job, const SelectionRequest *selection, size_t limit,
                          PreopenedStore *store, Error *error)
{
    SCOPED(writer_release) Ros2CsvWriter writer = {.list = FILE_NAMED(ROS2_CALLBACKS_FILE)};
    int r = spans_open(selection, store, &writer.tracks, &writer.report, error);
    if (r < 0)
        return r;
    return write_files(job, &writer, limit, ROS2_CALLBACKS_HEADING, write_calls, error);
}

int answer_heap_files(const Profd__QueryJob *job, const SelectionRequest *selection, size_t limit,
                      PreopenedStore *store, Error *error)
{
    SCOPED(writer_release) Ros2CsvWriter writer = {.tracks.makes_plans = true, .list = FILE_NAMED(ROS2_HEAPS_FILE)};
    int r = heaps_open(selection, store, &writer.tracks, &writer.report, error);
    if (r < 0)
        return r;
    return write_files(job, &writer, limit, ROS2_HEAPS_HEADING, write_allocations, error);
}
