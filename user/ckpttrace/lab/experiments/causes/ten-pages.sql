-- A client that changes one row on each of ten pages, and then thinks for a moment.
\set a random(1, :rows)
UPDATE pgbench_accounts SET abalance = abalance + 1
WHERE aid IN (:a, :a + 60, :a + 120, :a + 180, :a + 240, :a + 300, :a + 360, :a + 420, :a + 480, :a + 540);
\set ms 40 * :sessions / 4
\sleep :ms ms
