-- Version 2 of a segment adds sources other than cpu, counters, and the single events and tracks of recordings.
-- A released version is never edited. A change is a new file that migrates from this one.

ALTER TABLE time_window ADD COLUMN sources TEXT NOT NULL DEFAULT 'cpu'; -- comma-separated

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
