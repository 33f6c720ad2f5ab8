-- A client that adds pages to a table, and then thinks for a moment.
INSERT INTO loaded SELECT repeat('x', 400) FROM generate_series(1, :pages);
\set ms 80 * :sessions / 4
\sleep :ms ms
