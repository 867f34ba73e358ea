-- Old runs of one job, compressed together. `seq` is that of the latest, and `ids` lists them all as JSON.
CREATE TABLE packed_runs (seq INTEGER PRIMARY KEY, job TEXT NOT NULL, ids TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX packed_runs_by_job ON packed_runs (job, seq);
