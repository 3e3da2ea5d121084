-- With 'auto', a file's main programme has the channel 0, and each other the number of its first.
ALTER TABLE recordings ADD COLUMN channel_mode TEXT NOT NULL DEFAULT 'auto';  -- or 'mix' or 'apart'
UPDATE recordings SET channel_mode = 'apart' WHERE channel > 0;

-- The channels that a recording was mixed from, as a JSON list (empty: all), and that in words.
ALTER TABLE recordings ADD COLUMN mixed_from TEXT;
ALTER TABLE recordings ADD COLUMN mixing TEXT;

-- 1 for a file that 0.1.0 may have misread, until `index` has read it again. That release averaged
-- all channels, read one track, and knew no headerless files.
ALTER TABLE recordings ADD COLUMN read_again INTEGER NOT NULL DEFAULT 0;
WITH with_tracks (suffix) AS (
    VALUES ('mp4'), ('m4v'), ('mov'), ('3gp'), ('mkv'), ('mka'), ('webm'), ('ogv'), ('wmv'), ('asf'),
        ('avi'), ('flv'), ('mxf'), ('mpg'), ('mpeg'), ('vob'), ('ts'), ('mts'), ('m2t'), ('m2ts')
)
UPDATE recordings SET read_again = 1 WHERE path NOTNULL AND (
    (channel = 0 AND channels > 1)
    OR status IN ('partial', 'passed over')
    OR EXISTS (SELECT 1 FROM with_tracks WHERE name LIKE '%.' || suffix)
);
