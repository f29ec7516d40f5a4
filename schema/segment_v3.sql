-- What format 3 adds to format 2. docs/store.md explains the tables and the packed columns.

-- Each service's totals in a window of the history. A small window has no row, nor has one that was stored as format 2.
CREATE TABLE summary (
    time_window INTEGER PRIMARY KEY,
    cells BLOB NOT NULL
);

-- Where data was collected. An import has no row, and neither has what was stored as format 2.
CREATE TABLE origin (
    recording INTEGER PRIMARY KEY, -- 0 for the continuous history
    host TEXT NOT NULL,
    selector TEXT -- in an export, what it was made with; otherwise null
);
