-- The gateway stores the owners that 0.1.0 would have inferred, when it first reads the settings.
INSERT INTO records
SELECT 'ownership', 'notes', '{"upgrading":true}'
WHERE EXISTS (SELECT 1 FROM sessions) OR EXISTS (SELECT 1 FROM records WHERE space = 'paired');
