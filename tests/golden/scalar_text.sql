-- Positions count UTF-16 units, and a character of two is never split.
SELECT LENGTH('a😀b'), STRPOS('a😀b', 'b'), SUBSTRING('a😀b', 4), LEFT('a😀b', 2), SUBSTRING('a😀b', 3), REVERSE('a😀b');
--> [4, 4, "b", "a😀", "b", "b😀a"]
SELECT SUBSTRING('abc', 4), SUBSTRING('', 1), SUBSTRING('abc', 2, 0), SUBSTRING('abc', 0, 2), SUBSTRING('abc', 2, -1),
  SUBSTRING('abc', 2, 9223372036854775807), SUBSTRING('abc', 1, NULL);
--> [null, null, "", "a", "bc", "bc", null]
SELECT POSITION('b' IN 'abcb' FROM 3), POSITION('' IN 'ab'), POSITION('b' IN 'ab' FROM 9), STRPOS('ab', 'c');
--> [4, 1, 0, 0]
SELECT CONCAT('a', 1, 2.0, TRUE), 'a' || NULL, UPPER('straße'), REPEAT('ab', 0), REPLACE('aaa', 'aa', 'b'), REPLACE('a', '', 'b');
--> ["a12.0true", null, "STRASSE", null, "ba", "a"]
SELECT LPAD('abc', 2), LPAD('a', 4, 'xy'), RPAD('a', 3), RPAD('a', 3, ''), TRIM(LEADING 'xy' FROM 'yxay'), TRIM('  a ');
--> ["ab", "xyxa", "a  ", "a", "ay", "a"]
SELECT LEFT('a', -1);
--> error InvalidInput: length of 0 or more
SELECT REPEAT('ab', 9223372036854775807);
--> error ResourceLimitExceeded: 2 GiB
SELECT LPAD('ab', 9223372036854775807, 'é');
--> error ResourceLimitExceeded: 2 GiB
SELECT PARSE_LONG('-12'), PARSE_LONG('0xfF', 16), PARSE_LONG('12', 2), PARSE_LONG('1.0'), PARSE_LONG('1', 99),
  PARSE_LONG('-8000000000000000', 16), PARSE_LONG('8000000000000000', 16);
--> [-12, 255, null, null, null, -9223372036854775808, null]
SELECT PARSE_LONG('9223372036854775807'), PARSE_LONG('-9223372036854775809'), PARSE_LONG('-92233720368547758080'), PARSE_LONG('18446744073709551617'), PARSE_LONG('1y2p0ij32e8e7', 36), PARSE_LONG('1y2p0ij32e8e8', 36);
--> [9223372036854775807, null, null, null, 9223372036854775807, null]
SELECT x, x IN (-3, -2, -1, 1, 2, 3, 4, 5, 6, 7, 8, 9) FROM UNNEST(ARRAY[-9223372036854775808, -2, 9223372036854775807]) AS u(x) ORDER BY x;
--> [-9223372036854775808, false]
--> [-2, true]
--> [9223372036854775807, false]
SELECT DECODE_BASE64_UTF8('w6k='), DECODE_BASE64_UTF8('aGk'), DECODE_BASE64_UTF8('');
--> ["é", "hi", ""]
SELECT DECODE_BASE64_UTF8('a b=');
--> error InvalidInput: not Base64

SELECT '50%' LIKE '50!%' ESCAPE '!', '500' LIKE '50!%' ESCAPE '!', 'a\b' LIKE 'a\_', 'a.c' LIKE '_._', 'abc' LIKE '_._', 'a' LIKE 'a%a';
--> [true, false, true, true, false, false]
SELECT CONTAINS_STRING('a%b', '%'), CONTAINS_STRING('ab', ''), ICONTAINS_STRING('École', 'éC');
--> [true, true, true]
SELECT REGEXP_EXTRACT('a1b22', '\d+'), REGEXP_EXTRACT('a1', '(?<l>[a-z(])(\d)', 2), REGEXP_EXTRACT('a', '\d'),
  REGEXP_EXTRACT('a', '(b)?a', 1), REGEXP_EXTRACT('a', ''), REGEXP_LIKE('É', '(?i)\u00e9'), REGEXP_LIKE('a1', '^\p{Alpha}[\p{Digit}]$');
--> ["1", "1", null, null, "", true, true]
SELECT REGEXP_REPLACE('a1b2', '(\d)', '<$1>'), REGEXP_REPLACE('a1', '(?<n>\d)', '\$${n}\\');
--> ["a<1>b<2>", "a$1\\"]
SELECT REGEXP_LIKE(s, p), s LIKE p FROM (VALUES (1, 'ab', 'b$'), (2, 'ab', 'a%'), (3, 'ab', NULL)) AS v(id, s, p) ORDER BY id;
--> [true, false]
--> [false, true]
--> [null, null]
SELECT REGEXP_LIKE('a', '(');
--> error InvalidInput: cannot be used
SELECT REGEXP_LIKE('a', 'a(?!b)');
--> error QueryNotSupported: look-ahead
SELECT REGEXP_LIKE('a', '[a-z&&[^b]]');
--> error QueryNotSupported: class within a class
SELECT REGEXP_EXTRACT('a', '(a)', 2);
--> error InvalidInput: no group 2
SELECT REGEXP_REPLACE('a', 'a', '$1');
--> error InvalidInput: first nine groups

SELECT STRING_FORMAT('%s|%5s|%-3s|%.1S|%s', 1.0, 'ab', 'c', 'de', NULL), STRING_FORMAT('%2$s %1$s %<s 100%%', 'a', 'b');
--> ["1.0|   ab|c  |D|null", "b a a 100%"]
SELECT STRING_FORMAT('%,d %05d %+d %X %o %b %b', 1234567, -42, 7, 255, 8, NULL, 'x'), STRING_FORMAT('%f %.1f %.2e', 1, 0.25, 9999.0);
--> ["1,234,567 -0042 +7 FF 10 false true", "1.000000 0.3 1.00e+04"]
SELECT STRING_FORMAT('%s!', ARRAY[1, NULL]);
--> ["[1, null]!"]
SELECT STRING_FORMAT('%s %s', 'a');
--> error InvalidInput: no value for %s
SELECT STRING_FORMAT('%tY', 1);
--> error QueryNotSupported: %t

SELECT IPV4_PARSE('192.168.0.1'), IPV4_PARSE('1.2.3'), IPV4_PARSE('1.2.3.256'), IPV4_PARSE(-1), IPV4_STRINGIFY(3232235521), IPV4_STRINGIFY(4294967296);
--> [3232235521, null, null, null, "192.168.0.1", null]
SELECT IPV4_MATCH('192.168.3.4', '192.168.0.0/16'), IPV4_MATCH(1, '192.168.0.0/16'), IPV4_MATCH('junk', '0.0.0.0/0'), IPV6_MATCH('2001:DB8::1', '2001:db8::/32');
--> [true, false, false, true]
SELECT IPV4_MATCH('1.2.3.4', NULL), IPV6_MATCH(NULL, '::/0');
--> [null, null]
SELECT IPV4_MATCH('1.2.3.4', '1.2.3.4/33');
--> error InvalidInput: not an IPv4 subnet
