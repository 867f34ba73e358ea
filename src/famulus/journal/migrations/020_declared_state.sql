-- One inbound queue: a message is `parked`, `waiting` or `held`.
ALTER TABLE arrivals ADD COLUMN state TEXT NOT NULL DEFAULT 'waiting';
CREATE INDEX arrivals_by_state ON arrivals (state, id) WHERE body IS NOT NULL;
INSERT INTO arrivals (dedupe_key, platform, chat, at, state, body)
SELECT 'parked:' || key, json_extract(value, '$[0]'), json_extract(value, '$[1].chat'), 0, 'parked', json_extract(value, '$[1]')
FROM records WHERE space = 'parked' ORDER BY key;
INSERT INTO arrivals (dedupe_key, platform, chat, at, state, body)
SELECT 'held:' || json_extract(value, '$.key'), '', '', 0, 'held', value
FROM records WHERE space = 'held' ORDER BY key
ON CONFLICT DO NOTHING;
DELETE FROM records WHERE space IN ('parked', 'held');

-- Famulus's own session state moves out of the way of plugins'.
UPDATE records SET key = 'famulus:' || key
WHERE SUBSTR(space, 1, 8) = 'session:' AND (SUBSTR(key, 1, 5) = 'file:' OR key IN (
    'background', 'enclosures', 'goal', 'last_message_key', 'mcp.shown', 'memory.review', 'personality', 'rollback',
    'skills.loaded', 'skills.seen', 'todo', 'visited'
));

-- Whose the records of 0.1.0 are, where no field named `person` or `session` says it.
INSERT INTO records
SELECT DISTINCT 'spaces', space, CASE space
    WHEN 'follow_ups' THEN '{"chat":"(key)"}'
    WHEN 'voice' THEN '{"session":"(key)","chat":"(key)"}'
    ELSE '{"session":"(key)"}'
END
FROM records WHERE space IN ('follow_ups', 'previews', 'skill-reviews', 'voice');
