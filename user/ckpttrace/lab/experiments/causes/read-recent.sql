-- A client that changes one row, and then reads all those that others changed lately.
\set id random(1, 100)
UPDATE recent SET n = n + 1 WHERE id = :id;
SELECT sum(n) FROM recent;
\sleep :think ms
