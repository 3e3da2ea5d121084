-- What the user knows of a recording beforehand. NULL is "not known".
-- How many people speak in it. Its turns were found with these limits.
ALTER TABLE recordings ADD COLUMN min_speakers INTEGER;
ALTER TABLE recordings ADD COLUMN max_speakers INTEGER;
-- How many people its catalogue lists. Only those in `listed` are named in it.
ALTER TABLE recordings ADD COLUMN listed_people INTEGER;

-- Someone who may be in a recording: a speaker or, until they are enrolled, a digest of their name.
-- So it holds no name, follows a renamed speaker, and forgets a removed one.
CREATE TABLE listed (
    recording_id INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
    speaker_id INTEGER REFERENCES speakers ON DELETE CASCADE,
    name_digest BLOB,
    CHECK ((speaker_id ISNULL) != (name_digest ISNULL))
);
CREATE INDEX listed_by_recording ON listed (recording_id);
CREATE INDEX listed_by_speaker ON listed (speaker_id) WHERE speaker_id IS NOT NULL;
CREATE INDEX listed_by_name ON listed (name_digest) WHERE name_digest IS NOT NULL;
