-- What the drawn scenarios need, besides pgbench's tables and tables.sql.

CREATE TABLE invoices AS SELECT id, 0 AS n FROM generate_series(0, 9) id;
CREATE TABLE switches AS SELECT false AS failing, 1 AS size;

-- One of the shop's transactions. pgbench survives only the error that it raises.
CREATE FUNCTION sell(account int, hot bool) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	now switches;
BEGIN
	SELECT * INTO now FROM switches;
	IF now.failing THEN
		RAISE serialization_failure;
	END IF;
	UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid BETWEEN account AND account + now.size - 1;
	IF hot THEN
		UPDATE pgbench_tellers SET tbalance = tbalance + 1 WHERE tid = 1 + account % 20;
	END IF;
END $$;

-- Spare WAL segments, as on a server that has run for a while.
SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal() FROM generate_series(1, 8);
