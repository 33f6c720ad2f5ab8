-- The starting data of the cause-* experiments.

-- One row to a page, so that dirtying many pages takes little CPU and little WAL.
CREATE TABLE bulk (id int, n int, pad text) WITH (fillfactor = 10);
INSERT INTO bulk SELECT id, 0, repeat('x', 400) FROM generate_series(0, 5999) id;
CREATE TABLE counters (id int PRIMARY KEY, n int) WITH (fillfactor = 10);
INSERT INTO counters SELECT id, 0 FROM generate_series(0, 63) id;
CREATE TABLE recent (id int PRIMARY KEY, n int, pad text) WITH (fillfactor = 10);
INSERT INTO recent SELECT id, 0, repeat('x', 400) FROM generate_series(1, 100) id;
-- Or each change would get its page pruned, and that later WAL record lets hint bits be set at once.
ALTER TABLE recent SET (fillfactor = 100);
CREATE UNLOGGED TABLE loaded (pad text) WITH (fillfactor = 10);
VACUUM FREEZE ANALYZE;
-- Or record reads its catalog too, from the slow disk.
ALTER DATABASE template1 ALLOW_CONNECTIONS false;

-- Runs begin at the start of a WAL segment, with one to spare, as on a server that has run for a while.
SELECT pg_switch_wal();
UPDATE counters SET n = 0;
SELECT pg_switch_wal();
