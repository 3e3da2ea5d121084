-- The state's revision when a file's erased voices were last found to be nobody who is enrolled.
ALTER TABLE recordings ADD COLUMN erased_at INTEGER;
UPDATE recordings SET erased_at = 0 WHERE path NOTNULL AND id IN (
    SELECT recording_id FROM voices
    WHERE revision NOTNULL AND id NOT IN (SELECT voice_id FROM voiceprints)
);

-- The Unix time at which a live voice's last turn was stored, until its voiceprint expires.
ALTER TABLE voices ADD COLUMN heard REAL;
UPDATE voices SET heard = strftime('%s', 'now')
WHERE recording_id IN (SELECT id FROM recordings WHERE path ISNULL);
CREATE INDEX voices_by_heard ON voices (heard) WHERE heard IS NOT NULL;
