REPLACE INTO t OVERWRITE ALL
SELECT 1 AS id, ARRAY[3, NULL, 1, 3] AS a, ARRAY['x', 'y'] AS s, 3 AS n
UNION ALL SELECT 2, ARRAY_SLICE(ARRAY[1], 0, 0), ARRAY['', NULL], 0
UNION ALL SELECT 3, NULL, NULL, 1
UNION ALL SELECT 4, ARRAY[7], ARRAY['7'], NULL
PARTITIONED BY ALL;

SELECT ARRAY[id, n], ARRAY[n, 0.5], ARRAY[n, 'a'], ARRAY[NULL], ARRAY[a, ARRAY[id]] FROM t ORDER BY id;
--> [[1, 3], [3.0, 0.5], ["3", "a"], [null], [[3, null, 1, 3], [1]]]
--> [[2, 0], [0.0, 0.5], ["0", "a"], [null], [[], [2]]]
--> [[3, 1], [1.0, 0.5], ["1", "a"], [null], [null, [3]]]
--> [[4, null], [null, 0.5], [null, "a"], [null], [[7], [4]]]

SELECT ARRAY_LENGTH(a), ARRAY_OFFSET(a, 0), ARRAY_ORDINAL(a, n), ARRAY_OFFSET(a, -1), ARRAY_ORDINAL(ARRAY['p', 'q'], n), ARRAY_ORDINAL(a, -9223372036854775807 - 1) FROM t ORDER BY id;
--> [4, 3, 1, null, null, null]
--> [0, null, null, null, null, null]
--> [null, null, null, null, "p", null]
--> [1, 7, null, null, null, null]

SELECT ARRAY_OFFSET_OF(a, 1), ARRAY_ORDINAL_OF(a, n), ARRAY_OFFSET_OF(a, NULL), ARRAY_ORDINAL_OF(ARRAY[1, NULL, 3, 1], n) FROM t ORDER BY id;
--> [2, 1, 1, 3]
--> [null, null, null, null]
--> [null, null, null, 1]
--> [null, null, null, 2]

-- A value that the elements' type cannot hold matches nothing.
SELECT ARRAY_CONTAINS(a, 3), ARRAY_CONTAINS(a, 3.5), ARRAY_CONTAINS(a, '3.0'), ARRAY_CONTAINS(a, 'x'), ARRAY_CONTAINS(a, NULL), ARRAY_CONTAINS(s, 7) FROM t ORDER BY id;
--> [true, false, true, false, true, false]
--> [false, false, false, false, false, false]
--> [null, null, null, null, null, null]
--> [false, false, false, false, false, true]

SELECT ARRAY_CONTAINS(a, ARRAY[1, 3, 3, NULL, 1]), ARRAY_CONTAINS(ARRAY[7, 8], a), ARRAY_OVERLAP(a, ARRAY[NULL, 9]), ARRAY_OVERLAP(a, s), SCALAR_IN_ARRAY(n, a), SCALAR_IN_ARRAY(n, ARRAY[3, NULL]) FROM t ORDER BY id;
--> [true, false, true, false, true, true]
--> [false, true, false, false, false, false]
--> [null, null, null, null, null, false]
--> [false, true, false, true, null, null]

SELECT ARRAY_APPEND(a, n), ARRAY_PREPEND(id, s), ARRAY_APPEND(a, 'x'), ARRAY_CONCAT(a, s), ARRAY_CONCAT(ARRAY['p'], a) FROM t ORDER BY id;
--> [[3, null, 1, 3, 3], ["1", "x", "y"], [3, null, 1, 3, null], [3, null, 1, 3, null, null], ["p", "3", null, "1", "3"]]
--> [[0], ["2", "", null], [null], [null, null], ["p"]]
--> [null, null, null, null, null]
--> [[7, null], ["4", "7"], [7, null], [7, 7], ["p", "7"]]

SELECT ARRAY_SLICE(a, 1, 3), ARRAY_SLICE(a, n), ARRAY_SLICE(s, 0, n), ARRAY_SLICE(a, -1, 2), ARRAY_SLICE(a, 1, 0) FROM t ORDER BY id;
--> [[null, 1], [3], ["x", "y", null], null, null]
--> [null, [], [], null, null]
--> [null, null, null, null, null]
--> [[null, null], null, null, null, null]

SELECT ARRAY_SLICE(a, 0, 9223372036854775807) FROM t;
--> error InvalidInput: A slice ends more than 1,000 places past the end of its array. Leave the end out to take all the rest.

SELECT ARRAY_TO_STRING(a, '-'), ARRAY_TO_STRING(s, CAST(id AS VARCHAR)), ARRAY_QUANTILE(a, 0.25), CAST(s AS BIGINT ARRAY), CAST(a AS DOUBLE ARRAY) FROM t ORDER BY id;
--> ["3-null-1-3", "x1y", 2.0, [null, null], [3.0, null, 1.0, 3.0]]
--> ["", "2null", NaN, [null, null], []]
--> [null, null, null, null, null]
--> ["7", "7", 7.0, [7], [7.0]]

SELECT STRING_TO_ARRAY(x, ','), STRING_TO_ARRAY(x, '[,|]'), STRING_TO_ARRAY(x, '\|'), STRING_TO_ARRAY(x, '') FROM (VALUES (''), (',,'), (',a,,é,'), ('a|b'), (NULL)) AS v(x) ORDER BY x;
--> [null, null, null, null]
--> [[""], [""], [""], [""]]
--> [[], [], [",,"], [",", ","]]
--> [["", "a", "", "é"], ["", "a", "", "é"], [",a,,é,"], [",", "a", ",", ",", "é", ","]]
--> [["a|b"], ["a", "b"], ["a", "b"], ["a", "|", "b"]]

SELECT ARRAY_TO_STRING(ARRAY[NULL], ','), ARRAY_TO_STRING(ARRAY[NULL, NULL], ','), ARRAY_TO_STRING(ARRAY[TIMESTAMP '1970-01-01 00:00:01'], ','), ARRAY_TO_MV(ARRAY[TRUE, FALSE]);
--> [null, "null,null", "1000", ["1", "0"]]

SELECT STRING_TO_ARRAY('a', '(');
--> error InvalidInput: '(' cannot be used. Invalid regular expression: missing ): (

-- Multi-value strings
REPLACE INTO m OVERWRITE ALL
SELECT 1 AS id, STRING_TO_MV('b,ab,a,b', ',') AS v, 'a' AS one
UNION ALL SELECT 2, ARRAY_TO_MV(ARRAY['c', NULL]), NULL
UNION ALL SELECT 3, NULL, 'a'
UNION ALL SELECT 4, ARRAY_TO_MV(ARRAY['a']), 'b'
PARTITIONED BY ALL;

SELECT MV_TO_ARRAY(v), MV_LENGTH(v), MV_OFFSET(v, 1), MV_ORDINAL(v, 1), MV_OFFSET_OF(v, 'b'), MV_ORDINAL_OF(v, one), MV_TO_STRING(v, '+'), MV_LENGTH(one) FROM m ORDER BY id;
--> [["a", "ab", "b", "b"], 4, "ab", "a", 2, 1, "a+ab+b+b", 1]
--> [[null, "c"], 2, "c", null, null, 1, "null+c", null]
--> [null, null, null, null, null, null, null, 1]
--> [["a"], 1, null, "a", null, null, "a", 1]

SELECT MV_APPEND(v, 'z'), MV_PREPEND(one, v), MV_CONCAT(v, one), MV_SLICE(v, 1, 3) FROM m ORDER BY id;
--> [["a", "ab", "b", "b", "z"], ["a", "a", "ab", "b", "b"], ["a", "ab", "b", "b", "a"], ["ab", "b"]]
--> [[null, "c", "z"], [null, null, "c"], null, ["c", null]]
--> [null, null, null, null]
--> [["a", "z"], ["b", "a"], ["a", "b"], [null, null]]

SELECT MV_CONTAINS(v, 'a'), MV_CONTAINS(v, ARRAY['a', 'b']), MV_CONTAINS(v, one), MV_CONTAINS(v, NULL), MV_OVERLAP(v, ARRAY['b', 'z']), MV_OVERLAP(v, ARRAY[one]), MV_OVERLAP(v, ARRAY[NULL]) FROM m ORDER BY id;
--> [true, true, true, false, true, true, false]
--> [false, false, true, true, null, true, true]
--> [false, false, false, true, null, null, true]
--> [true, false, false, false, false, false, false]

SELECT MV_FILTER_ONLY(v, ARRAY['b', 'c']), MV_FILTER_NONE(v, ARRAY[one]), MV_FILTER_REGEX(v, 'b$'), MV_FILTER_PREFIX(v, one) FROM m ORDER BY id;
--> [["b", "b"], ["ab", "b", "b"], ["ab", "b", "b"], ["a", "ab"]]
--> [["c"], ["c"], null, null]
--> [null, null, null, null]
--> [null, ["a"], null, null]

SELECT ARRAY_CONTAINS(v, 'a'), ARRAY_CONTAINS(v, ARRAY['a', 'b']), ARRAY_OVERLAP(v, ARRAY['b', 'z']), ARRAY_CONTAINS(one, 'a'), ARRAY_CONTAINS('a', 'a') FROM m ORDER BY id;
--> [true, true, true, true, true]
--> [false, false, false, null, true]
--> [null, null, null, true, true]
--> [true, false, false, false, true]
