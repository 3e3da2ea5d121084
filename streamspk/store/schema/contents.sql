-- A piece of audio, whatever files hold it and in whatever coding. Corrections belong to it.
CREATE TABLE contents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    samples INTEGER NOT NULL DEFAULT 0,
    -- Its outline's slow trends, to find it by. NULL until it has been compared with the others.
    shape_0 INTEGER,
    shape_1 INTEGER,
    shape_2 INTEGER,
    shape_3 INTEGER,
    shape_4 INTEGER,
    shape_5 INTEGER,
    shape_6 INTEGER,
    shape_7 INTEGER,
    left_path BLOB,  -- the last file that ceased to hold it
    digest BLOB,     -- of the file in which it was first heard
    detail BLOB,     -- a finer outline, if it is short
    levels BLOB      -- its loudness, one byte a second; NULL for a live run
);
INSERT INTO contents (id, samples, digest, levels)
SELECT id, samples, digest, levels FROM recordings LEFT JOIN outlines ON recording_id = id;
DROP TABLE outlines;
CREATE INDEX contents_by_outline ON contents (
    samples, shape_0, shape_1, shape_2, shape_3, shape_4, shape_5, shape_6, shape_7
) WHERE shape_0 IS NOT NULL;
CREATE INDEX contents_by_digest ON contents (digest);
CREATE INDEX contents_by_left_path ON contents (left_path) WHERE left_path IS NOT NULL;
CREATE INDEX contents_to_compare ON contents (id) WHERE shape_0 IS NULL AND levels IS NOT NULL;

ALTER TABLE recordings ADD COLUMN content_id INTEGER REFERENCES contents;
UPDATE recordings SET content_id = coalesce(
    (
        SELECT min(twin.id) FROM contents own
        JOIN contents twin ON twin.digest = own.digest AND twin.levels = own.levels
        WHERE own.id = recordings.id
    ),
    id
);
CREATE INDEX recordings_by_content ON recordings (content_id);
DELETE FROM contents WHERE id NOT IN (SELECT content_id FROM recordings);

-- What a person said about a stretch of audio. It outlives the turns and files that it was made on.
CREATE TABLE new_corrections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    content_id INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    name TEXT,    -- NULL: nobody who has a name
    levels BLOB,  -- the outline around it
    handed_on INTEGER NOT NULL DEFAULT 0  -- 1 once an edited version of the audio has its own copy
);
INSERT INTO new_corrections (id, content_id, start, end, name, levels)
SELECT c.id, content_id, start, end, c.name, levels
FROM corrections c JOIN recordings r ON r.id = recording_id;

-- Each corrected turn, and the same turn in identical files. Dropping the table clears the turns.
CREATE TABLE corrected AS
SELECT t.voice_id, t.start, max(own.correction_id) AS correction_id
FROM corrections c
CROSS JOIN turns own ON own.correction_id = c.id
CROSS JOIN voices own_voice ON own_voice.id = own.voice_id
CROSS JOIN recordings r ON r.id = own_voice.recording_id
CROSS JOIN recordings twin ON twin.content_id = r.content_id
CROSS JOIN voices v ON v.recording_id = twin.id AND v.number = own_voice.number
CROSS JOIN turns t ON t.voice_id = v.id AND t.start = own.start AND t.end = own.end
GROUP BY t.voice_id, t.start;
CREATE INDEX corrected_by_turn ON corrected (voice_id, start);
DROP TRIGGER corrections_follow_a_rename;
DROP TABLE corrections;
ALTER TABLE new_corrections RENAME TO corrections;
UPDATE turns SET correction_id = (
    SELECT correction_id FROM corrected c WHERE c.voice_id = turns.voice_id AND c.start = turns.start
) WHERE (voice_id, start) IN (SELECT voice_id, start FROM corrected);
DROP TABLE corrected;
CREATE INDEX corrections_by_content ON corrections (content_id);
CREATE INDEX corrections_by_name ON corrections (name);

CREATE TRIGGER a_recording_comes AFTER INSERT ON recordings
BEGIN
    INSERT INTO contents (id) VALUES (NULL);
    UPDATE recordings SET content_id = last_insert_rowid() WHERE id = new.id;
END;

CREATE TRIGGER a_recording_changes AFTER UPDATE OF content_id ON recordings
WHEN old.content_id != new.content_id
BEGIN
    UPDATE contents SET left_path = old.path WHERE id = old.content_id;
END;

CREATE TRIGGER a_recording_goes AFTER DELETE ON recordings
BEGIN
    UPDATE contents SET left_path = old.path WHERE id = old.content_id;
END;

-- Audio that no recording holds is remembered only for its corrections.
CREATE TRIGGER a_content_is_left AFTER UPDATE OF left_path ON contents
BEGIN
    DELETE FROM contents WHERE id = old.id
        AND NOT EXISTS (SELECT 1 FROM recordings WHERE content_id = old.id)
        AND NOT EXISTS (SELECT 1 FROM corrections WHERE content_id = old.id);
END;
