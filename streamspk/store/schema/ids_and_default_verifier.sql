-- 1 until the recognisers' ids, which were digests of files, have been replaced: see state/format_1.py.
ALTER TABLE setup ADD COLUMN format_1_ids INTEGER NOT NULL DEFAULT 0;
UPDATE setup SET format_1_ids = EXISTS (SELECT 1 FROM speakers) OR EXISTS (SELECT 1 FROM recordings);

-- Why there is no verifier, while there is none. 'new': the engine has not been needed yet, and
-- CAM++ is fetched when it is. 'settled': the state goes on as it is. 'off': the user has said so.
ALTER TABLE setup ADD COLUMN verifier_choice TEXT NOT NULL DEFAULT 'settled';
-- The version is raised after the last script, so it is 0 only in a database that is being created.
UPDATE setup SET verifier_choice = 'new' WHERE (SELECT user_version FROM pragma_user_version) = 0;

-- Of the calibration under which the index's voices were last matched.
ALTER TABLE setup ADD COLUMN calibration_id TEXT;
