-- store/index/corrections.py says what each kind means.
ALTER TABLE corrections ADD COLUMN kind TEXT NOT NULL DEFAULT 'turn';
-- The turn that it was made on, if any. It tells two turns at one time apart.
ALTER TABLE corrections ADD COLUMN turn_start INTEGER;
ALTER TABLE corrections ADD COLUMN turn_end INTEGER;
ALTER TABLE corrections ADD COLUMN voice INTEGER;
-- Unix time. The corrections of one command have the same.
ALTER TABLE corrections ADD COLUMN made REAL;

-- Of a turn that corrections have cut: the whole turn that this is a piece of.
ALTER TABLE turns ADD COLUMN whole_start INTEGER;
ALTER TABLE turns ADD COLUMN whole_end INTEGER;
-- 1 if the model did not find it, and only a correction says that someone speaks.
ALTER TABLE turns ADD COLUMN is_added INTEGER NOT NULL DEFAULT 0;

-- Turns that a correction has taken out. They wait here in case it is withdrawn.
CREATE TABLE removed_turns (
    voice_id INTEGER NOT NULL REFERENCES voices ON DELETE CASCADE,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    membership REAL NOT NULL,
    aired REAL,
    correction_id INTEGER REFERENCES corrections ON DELETE SET NULL,
    whole_start INTEGER,
    whole_end INTEGER,
    is_added INTEGER NOT NULL
);
CREATE INDEX removed_turns_by_voice ON removed_turns (voice_id, start);
CREATE INDEX removed_turns_by_correction ON removed_turns (correction_id);

-- The corrected speech that an enrollment clip was cut from.
CREATE TABLE lessons (
    clip_id INTEGER NOT NULL REFERENCES clips ON DELETE CASCADE,
    content_id INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    PRIMARY KEY (content_id, clip_id)
) WITHOUT ROWID;
CREATE INDEX lessons_by_clip ON lessons (clip_id);

CREATE TRIGGER lessons_follow_corrections AFTER UPDATE OF content_id ON corrections
BEGIN
    UPDATE OR IGNORE lessons SET content_id = new.content_id WHERE content_id = old.content_id;
END;

-- A name that a person has given to a whole voice of a live run, its later turns included.
-- A withdrawn one stays, so that the events which carried it can be found when it is removed.
CREATE TABLE voice_names (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL,
    voice INTEGER NOT NULL,
    name TEXT,  -- NULL: nobody who has a name
    made REAL NOT NULL,
    is_withdrawn INTEGER NOT NULL DEFAULT 0,
    learns INTEGER NOT NULL DEFAULT 0  -- 1: the voice's voiceprint enrolls that name; 2: by force
);
CREATE UNIQUE INDEX voice_names_in_force ON voice_names (run, voice) WHERE NOT is_withdrawn;

-- What a speaker has from live voices, whose audio is not kept. It is added to their profile.
CREATE TABLE speaker_voiceprints (
    id INTEGER PRIMARY KEY,
    speaker_id INTEGER NOT NULL REFERENCES speakers ON DELETE CASCADE,
    voice_name_id INTEGER NOT NULL UNIQUE REFERENCES voice_names,
    samples INTEGER NOT NULL,
    recogniser TEXT NOT NULL,
    vector BLOB NOT NULL  -- float32
);
CREATE INDEX speaker_voiceprints_by_speaker ON speaker_voiceprints (speaker_id);

CREATE TRIGGER a_speakers_voiceprint_goes AFTER DELETE ON speaker_voiceprints
BEGIN
    UPDATE voice_names SET learns = 0 WHERE id = old.voice_name_id;
END;
