-- Deleting a session must not read every input there has ever been.
CREATE INDEX inputs_by_session ON inputs (session);

-- From then on, the same request counts as a new one. Older keys last an hour past the latest run.
ALTER TABLE job_triggers ADD COLUMN expires REAL NOT NULL DEFAULT 0;
UPDATE job_triggers SET expires = 3600 + (SELECT COALESCE(MAX(ended_at), 0) FROM job_runs);
CREATE INDEX job_triggers_by_time ON job_triggers (expires);
