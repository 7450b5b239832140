REPLACE INTO docs OVERWRITE ALL
SELECT id, PARSE_JSON(text) AS j FROM (VALUES
  (1, '{"name": "Zo\u00eb", "n": 12, "x": 2.50, "ok": true, "tags": ["a", "b"], "in": {"a.b": [1, {"c": null}]}}'),
  (2, '{"name": 7, "n": "13", "x": "high", "ok": 0, "tags": "c", "in": {}}'),
  (3, '[10, 20, [30]]'),
  (4, '"bare"'),
  (5, 'null')) t (id, text)
PARTITIONED BY ALL;

SELECT TO_JSON_STRING(j), j IS NULL FROM docs ORDER BY id;
--> ["{\"name\":\"Zoë\",\"n\":12,\"x\":2.50,\"ok\":true,\"tags\":[\"a\",\"b\"],\"in\":{\"a.b\":[1,{\"c\":null}]}}", false]
--> ["{\"name\":7,\"n\":\"13\",\"x\":\"high\",\"ok\":0,\"tags\":\"c\",\"in\":{}}", false]
--> ["[10,20,[30]]", false]
--> ["\"bare\"", false]
--> [null, true]

SELECT JSON_VALUE(j, '$.name'), JSON_VALUE(j, '$.x'), JSON_VALUE(j, '$.ok'), JSON_VALUE(j, '$.tags'),
  JSON_VALUE(j, '$.in'), JSON_VALUE(j, '$') FROM docs ORDER BY id;
--> ["Zoë", "2.50", "true", null, null, null]
--> ["7", "high", "0", "c", null, null]
--> [null, null, null, null, null, null]
--> [null, null, null, null, null, "bare"]
--> [null, null, null, null, null, null]

SELECT JSON_VALUE(j, '$.n' RETURNING BIGINT), JSON_VALUE(j, '$.x' RETURNING BIGINT),
  JSON_VALUE(j, '$.x' RETURNING DOUBLE), JSON_VALUE(j, '$.ok' RETURNING BOOLEAN),
  JSON_VALUE(j, '$.ok' RETURNING BIGINT) FROM docs WHERE id < 3 ORDER BY id;
--> [12, 2, 2.5, true, 1]
--> [13, null, null, false, 0]

-- Without RETURNING the context gives the type, so 12 is not compared as text with 9.
SELECT COUNT(*), SUM(JSON_VALUE(j, '$.n')) FROM docs WHERE JSON_VALUE(j, '$.n') > 9;
--> [2, 25.0]

SELECT JSON_VALUE(PARSE_JSON('86400000'), '$' RETURNING TIMESTAMP),
  JSON_VALUE(PARSE_JSON('"2020-02-29T10:00Z"'), '$' RETURNING TIMESTAMP),
  CAST(PARSE_JSON('"2020-02-29"') AS DATE), JSON_VALUE(PARSE_JSON('"soon"'), '$' RETURNING TIMESTAMP);
--> ["1970-01-02T00:00:00Z", "2020-02-29T10:00:00Z", "2020-02-29", null]

SELECT JSON_VALUE(PARSE_JSON('9223372036854775808'), '$' RETURNING BIGINT),
  JSON_VALUE(PARSE_JSON('[123456789012345678901234567890]'), '$[0]');
--> [null, "123456789012345678901234567890"]

SELECT JSON_VALUE(j, '$.tags' RETURNING VARCHAR ARRAY), JSON_VALUE(j, '$' RETURNING BIGINT ARRAY),
  JSON_VALUE(j, '$[2]' RETURNING DOUBLE ARRAY) FROM docs ORDER BY id;
--> [["a", "b"], null, null]
--> [["c"], null, null]
--> [null, null, [30.0]]
--> [null, [null], null]
--> [null, null, null]

SELECT JSON_VALUE(j, '$.in[''a.b''][0]'), JSON_VALUE(j, '$.tags[-1]'), JSON_VALUE(j, '$[1]'),
  JSON_VALUE(j, '$[-4]'), JSON_VALUE(j, '$[2][0]') FROM docs WHERE id < 4 ORDER BY id;
--> ["1", "b", null, null, null]
--> [null, null, null, null, null]
--> [null, null, "20", null, "30"]

SELECT JSON_VALUE(j, CASE id WHEN 1 THEN '$.n' WHEN 3 THEN '$[' || (id - 2) || ']' END) FROM docs ORDER BY id;
--> ["12"]
--> [null]
--> ["20"]
--> [null]
--> [null]

SELECT JSON_VALUE(j, 'name') FROM docs;
--> error InvalidInput: it must start with $

SELECT JSON_QUERY(j, '$.tags[*]') FROM docs;
--> error InvalidInput: character 7 does not start

SELECT JSON_QUERY(j, '$' || id) FROM docs;
--> error InvalidInput: is not valid

SELECT JSON_QUERY(j, '$.in'), JSON_QUERY(j, '$.name'), JSON_QUERY_ARRAY(j, '$.tags') FROM docs WHERE id < 4 ORDER BY id;
--> ["{\"a.b\":[1,{\"c\":null}]}", "\"Zoë\"", ["\"a\"", "\"b\""]]
--> ["{}", "7", ["\"c\""]]
--> [null, null, null]

SELECT JSON_VALUE(item, '$[0]'), JSON_VALUE(item, '$') FROM docs CROSS JOIN UNNEST(JSON_QUERY_ARRAY(j, '$')) u (item)
WHERE id = 3 ORDER BY 2;
--> ["30", null]
--> [null, "10"]
--> [null, "20"]

SELECT JSON_KEYS(j, '$'), JSON_KEYS(j, '$.in'), JSON_PATHS(j) FROM docs ORDER BY id;
--> [["name", "n", "x", "ok", "tags", "in"], ["a.b"], ["$.in['a.b'][1].c", "$.tags", "$.in['a.b'][0]", "$.x", "$.name", "$.ok", "$.n"]]
--> [["name", "n", "x", "ok", "tags", "in"], [], ["$.tags", "$.x", "$.name", "$.ok", "$.n"]]
--> [["0", "1", "2"], null, ["$[2]", "$[0]", "$[1]"]]
--> [null, null, ["$"]]
--> [null, null, ["$"]]

-- "Aa" and "BB" hash alike, so they come in the order met, and an array is met after the scalars.
SELECT JSON_PATHS(PARSE_JSON('{"Aa": 1, "BB": 2}')), JSON_PATHS(PARSE_JSON('{"Aa": [1], "BB": 2}'));
--> [["$.Aa", "$.BB"], ["$.BB", "$.Aa"]]

-- The last of two equal keys counts, in every function.
SELECT JSON_VALUE(j, '$.a'), JSON_KEYS(j, '$'), JSON_PATHS(j), JSON_MERGE(j, '{}')
FROM (SELECT PARSE_JSON('{"a": {"b": 1}, "\u0061": 2}') AS j);
--> ["2", ["a"], ["$.a"], "{\"a\":2}"]

SELECT JSON_OBJECT(KEY 'id' VALUE id, KEY 'in' VALUE JSON_QUERY(j, '$.tags'), KEY 'q"' VALUE 'back\slash') FROM docs WHERE id IN (1, 5) ORDER BY id;
--> ["{\"id\":1,\"in\":[\"a\",\"b\"],\"q\\\"\":\"back\\\\slash\"}"]
--> ["{\"id\":5,\"in\":null,\"q\\\"\":\"back\\\\slash\"}"]

SELECT JSON_OBJECT('t' : TIMESTAMP '1970-01-02 00:00:00', 'x' : 1.0, 'b' : TRUE, 'a' : ARRAY[1, NULL], 'x' : 2.0), JSON_OBJECT();
--> ["{\"t\":86400000,\"x\":2.0,\"b\":true,\"a\":[1,null]}", "{}"]

SELECT JSON_OBJECT('k1' : 'first', 'k' || id : id) FROM docs WHERE id < 3 ORDER BY id;
--> ["{\"k1\":1}"]
--> ["{\"k1\":\"first\",\"k2\":2}"]

SELECT JSON_OBJECT(JSON_VALUE(j, '$.name') : 1) FROM docs;
--> error QueryRuntimeError: A key of JSON_OBJECT is NULL

SELECT JSON_MERGE('{"a": {"x": 1, "l": [1]}, "b": 1}', '{"a": {"y": 2, "l": [2]}, "b": null}', JSON_OBJECT('c' : 3)),
  JSON_MERGE('[]', '[1]', '[]', '[2]'), JSON_MERGE('{"a": 1}', '[1]'), JSON_MERGE('{}', NULL);
--> ["{\"a\":{\"x\":1,\"l\":[1,2],\"y\":2},\"b\":null,\"c\":3}", "[1,2]", "[1]", null]

SELECT JSON_MERGE(j, '{"in": {"z": 1}}') FROM docs WHERE id IN (2, 5) ORDER BY id;
--> ["{\"name\":7,\"n\":\"13\",\"x\":\"high\",\"ok\":0,\"tags\":\"c\",\"in\":{\"z\":1}}"]
--> [null]

SELECT JSON_MERGE('{}', '{"a": }');
--> error QueryRuntimeError: is not valid JSON at byte 7: expected a value

SELECT PARSE_JSON('[1] 2');
--> error QueryRuntimeError: unexpected text after the value

SELECT PARSE_JSON(REPEAT('[', 1001) || REPEAT(']', 1001));
--> error QueryRuntimeError: nested more than 1,000 deep

SELECT TRY_PARSE_JSON(''), TRY_PARSE_JSON('{''a'': 1}'), TRY_PARSE_JSON(' [ 1e2 , "\/" ] ');
--> [null, null, "[1e2,\"/\"]"]

-- Text is a JSON string until it is parsed.
SELECT TO_JSON_STRING('{"a": 1}'), JSON_VALUE('{"a": 1}', '$.a'), TO_JSON_STRING(NULL),
  TO_JSON_STRING(STRING_TO_MV('a,b', ',')), TO_JSON_STRING(STRING_TO_MV('a', ','));
--> ["\"{\\\"a\\\": 1}\"", null, null, "[\"a\",\"b\"]", "\"a\""]

SELECT CAST(j AS VARCHAR), CAST(JSON_QUERY(j, '$[0]') AS BIGINT) FROM docs WHERE id > 2 ORDER BY id;
--> ["[10,20,[30]]", 10]
--> ["bare", null]
--> [null, null]
