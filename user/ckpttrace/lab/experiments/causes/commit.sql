-- A client that asks for nothing but a commit, and then thinks for a moment.
UPDATE counters SET n = n + 1 WHERE id = :client_id;
\set ms 70 * :sessions / 4
\sleep :ms ms
