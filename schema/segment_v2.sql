-- Format 2 of a segment: one self-contained SQLite file. docs/store.md describes the packed columns.
-- A released format is never edited. A change is a new file, segment_v3.sql, that migrates from this one.

-- Dictionaries. Ids are dense from 0, and rows are never removed.

CREATE TABLE string (
    id INTEGER PRIMARY KEY, -- 0 is the empty string
    text TEXT NOT NULL
);

CREATE TABLE file (
    id INTEGER PRIMARY KEY,
    identity BLOB NOT NULL,
    kind INTEGER NOT NULL, -- 0 user code, 1 kernel code, 2 a remark such as [truncated]
    path INTEGER NOT NULL, -- string
    build_id INTEGER NOT NULL, -- string
    names INTEGER NOT NULL -- what all its locations have: 0 nothing, 1 symbols, 2 lines and inlined functions
);

CREATE TABLE function (
    id INTEGER PRIMARY KEY,
    name INTEGER NOT NULL, -- string
    source INTEGER NOT NULL -- string
);

CREATE TABLE location_block (
    first_location INTEGER PRIMARY KEY,
    locations BLOB NOT NULL
);

CREATE TABLE stack_block (
    first_stack INTEGER PRIMARY KEY, -- stack 0 is the empty one, and is not stored
    nodes BLOB NOT NULL
);

CREATE TABLE label_set (
    id INTEGER PRIMARY KEY,
    labels BLOB NOT NULL
);

CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    type INTEGER NOT NULL, -- string
    unit INTEGER NOT NULL, -- string
    label_set INTEGER NOT NULL
);

-- Data. Times are nanoseconds since the Unix epoch.

CREATE TABLE recording (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    finished INTEGER NOT NULL
);

CREATE TABLE time_window (
    id INTEGER PRIMARY KEY,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    period_ns INTEGER NOT NULL,
    serial INTEGER NOT NULL, -- with start_ns, identifies a window that is written again as it grows
    recording INTEGER NOT NULL, -- 0 for the continuous history
    skipped INTEGER NOT NULL, -- samples that the CPU budget did not allow; the values of the others include them
    kind INTEGER NOT NULL, -- 0 a window, 1 one that was still open, 2 a roll-up, 3 a roll-up whose windows are gone
    rollup INTEGER NOT NULL, -- the row that this one is summed in as well, or 0
    sources TEXT NOT NULL DEFAULT 'cpu' -- comma-separated
);
CREATE INDEX time_window_by_end ON time_window (end_ns, start_ns);

CREATE TABLE chunk (
    id INTEGER PRIMARY KEY, -- the window's id * 2^20 + a position
    series INTEGER NOT NULL,
    total INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    entries BLOB NOT NULL
);

CREATE TABLE loss (
    time_window INTEGER NOT NULL,
    reason TEXT NOT NULL,
    samples INTEGER NOT NULL,
    PRIMARY KEY (time_window, reason)
) WITHOUT ROWID;

-- When one of a window's sources was not collecting.
CREATE TABLE rest (
    time_window INTEGER NOT NULL,
    source TEXT NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    PRIMARY KEY (time_window, source, start_ns)
) WITHOUT ROWID;

CREATE TABLE counter_chunk (
    id INTEGER PRIMARY KEY, -- as for a chunk
    series INTEGER NOT NULL, -- its type is the counter's name
    least REAL, -- in a roll-up, of the points that its one point is the mean of; otherwise null
    most REAL,
    points BLOB NOT NULL
);

CREATE TABLE event_chunk (
    id INTEGER PRIMARY KEY, -- as for a chunk
    events BLOB NOT NULL
);

CREATE TABLE track_chunk (
    id INTEGER PRIMARY KEY, -- as for a chunk
    series INTEGER NOT NULL, -- its type, span or heap_change, says what the items are
    items BLOB NOT NULL
);
