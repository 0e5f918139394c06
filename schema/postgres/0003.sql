-- The packs of schema/chain/0003.sql.

CREATE TABLE packs (stretch bigint, ordinal bigint, data bytea NOT NULL, PRIMARY KEY (stretch, ordinal));
ALTER TABLE packs ALTER COLUMN data SET STORAGE EXTERNAL;

-- Every role keeps on packs the rights that it was given on blocks.
DO $$
DECLARE
    given record;
BEGIN
    FOR given IN
        SELECT rights.grantee, rights.privilege_type FROM pg_class, aclexplode(relacl) AS rights
        WHERE pg_class.oid = 'blocks'::regclass
    LOOP
        EXECUTE format('GRANT %s ON packs TO %s', given.privilege_type,
            CASE given.grantee WHEN 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END);
    END LOOP;
END $$;

DROP TRIGGER stays ON blocks;
DROP TRIGGER changes_only_by_erasure ON blocks;
CREATE TRIGGER stays BEFORE TRUNCATE ON blocks EXECUTE FUNCTION refuse();
CREATE TRIGGER changes_only_by_runproof BEFORE UPDATE OR DELETE ON blocks EXECUTE FUNCTION refuse('unless erasing');
CREATE TRIGGER stays BEFORE TRUNCATE ON packs EXECUTE FUNCTION refuse();
CREATE TRIGGER changes_only_by_runproof BEFORE UPDATE OR DELETE ON packs EXECUTE FUNCTION refuse('unless erasing')
