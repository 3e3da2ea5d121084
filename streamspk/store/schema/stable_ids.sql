-- 1 until the recognisers' ids, which were digests of files, have been replaced: see state/format_1.py.
ALTER TABLE setup ADD COLUMN format_1_ids INTEGER NOT NULL DEFAULT 0;
UPDATE setup SET format_1_ids = EXISTS (SELECT 1 FROM speakers) OR EXISTS (SELECT 1 FROM recordings);
