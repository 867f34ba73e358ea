-- The message that set the request off, however indirectly, and whether it was made for a guest.
ALTER TABLE spending ADD COLUMN cause TEXT NOT NULL DEFAULT '';
ALTER TABLE spending ADD COLUMN guest INTEGER NOT NULL DEFAULT 0;
CREATE INDEX spending_by_cause ON spending (cause) WHERE cause != '';
