-- Unless this index has `outcome`, SQLite prefers inputs_by_session, and each turn reads all of its session's inputs.
DROP INDEX inputs_open;
CREATE INDEX inputs_open ON inputs (session, outcome) WHERE outcome IS NULL;
