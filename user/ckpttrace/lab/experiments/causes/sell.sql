\set account random(1, 199000)
BEGIN;
SELECT sell(:account, :hot = 1);
COMMIT;
