-- The example's database: psql "$DATABASE_URL" -f schema.sql
CREATE TABLE IF NOT EXISTS stock (item text PRIMARY KEY, units integer NOT NULL);
INSERT INTO stock VALUES ('tea', 120), ('coffee', 45) ON CONFLICT DO NOTHING;

-- The sleep stands in for a large database across a network: 20 to 60 ms a query.
CREATE OR REPLACE FUNCTION units_of(wanted text) RETURNS SETOF integer LANGUAGE sql AS $$
	SELECT pg_sleep(0.02 + 0.04 * random());
	SELECT units FROM stock WHERE item = wanted;
$$;
