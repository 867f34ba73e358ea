-- Where outside text entered a conversation, so that search can tell which replies may repeat it.
CREATE INDEX entries_from_outside ON entries (session, seq) WHERE INSTR(body, '"untrusted":true') > 0;
