INSERT INTO t SELECT * FROM (VALUES ('de'), ('fr'), ('xx'), (NULL), ('')) AS v(code) PARTITIONED BY ALL;
CREATE LOOKUP names AS SELECT * FROM (VALUES ('de', 'Germany'), ('fr', 'France'), ('', 'nowhere')) AS v(k, v);
SELECT code, LOOKUP(code, 'names'), LOOKUP(code, 'names', '?') FROM t ORDER BY 1;
--> [null, null, "?"]
--> ["", "nowhere", "nowhere"]
--> ["de", "Germany", "Germany"]
--> ["fr", "France", "France"]
--> ["xx", null, "?"]
SELECT code, l.v FROM t JOIN lookup.names AS l ON t.code = l.k ORDER BY 1;
--> ["", "nowhere"]
--> ["de", "Germany"]
--> ["fr", "France"]
SELECT * FROM lookup.names WHERE k = 'de';
--> ["de", "Germany"]
SELECT LOOKUP(ARRAY_TO_MV(ARRAY['fr', 'de']), 'names');
--> [["France", "Germany"]]
SELECT LOOKUP(code, 'name') FROM t;
--> error InvalidInput: There is no lookup "name". Did you mean "names"?
CREATE LOOKUP names AS SELECT 'a', 'b';
--> error InvalidInput: There is already a lookup "names". Use CREATE OR REPLACE LOOKUP.
CREATE OR REPLACE LOOKUP names AS SELECT 'a', code FROM t;
--> error InvalidInput: The query gives lookup "names" the key 'a' twice. Group by it.
CREATE OR REPLACE LOOKUP names AS SELECT code, code FROM t;
--> error InvalidInput: The query gives lookup "names" a NULL key. Filter it out.
CREATE OR REPLACE LOOKUP names AS SELECT v, k FROM lookup.names;
SELECT LOOKUP('France', 'names'), LOOKUP('fr', 'names');
--> ["fr", null]
SELECT TABLE_NAME, IS_BROADCAST FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_SCHEMA = 'lookup';
--> ["names", "YES"]
CREATE OR REPLACE LOOKUP names AS SELECT code, code FROM t WHERE FALSE;
SELECT COUNT(LOOKUP(code, 'names')) FROM t;
--> [0]
DROP LOOKUP names;
DROP LOOKUP names;
--> error InvalidInput: There is no lookup "names".
DROP LOOKUP IF EXISTS names;
SELECT * FROM lookup.names;
--> error InvalidInput: There is no lookup "names".
