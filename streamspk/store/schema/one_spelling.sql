-- A person has one spelling: the enrolled one, or else that of their first correction.
CREATE TABLE spellings (key TEXT PRIMARY KEY, name TEXT NOT NULL);
INSERT OR IGNORE INTO spellings SELECT name_key(name), name FROM speakers ORDER BY id;
INSERT OR IGNORE INTO spellings
SELECT name_key(name), name FROM corrections WHERE name NOTNULL ORDER BY id;
UPDATE corrections SET name = (SELECT name FROM spellings WHERE key = name_key(corrections.name))
WHERE name NOTNULL;
DROP TABLE spellings;
