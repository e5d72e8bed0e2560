# Builtins that jaq lacks or that differ from jq's. An alias that starts with `_jaq` keeps jaq's own within reach.

# Type checks, which pass their input on or raise an error. Every scalar sorts before the empty list.
def _expect(condition; $what): if condition then . else error("cannot use \(tojson) as \($what)") end;
def _string: _expect(isstring; "string");
def _number: _expect(isnumber; "number");
def _scalar: _expect(. < []; "scalar");

# Numbers and conversions
def _remainder($left; $right): ($left | trunc | _weigh) % ($right | trunc | _weigh);
def gamma: lgamma;
# A Bessel function takes time in proportion to its order.
def _order: _expect(isnumber and fabs <= 100000; "order within the limit of 100000");
def _jaq_jn($order; $x): jn($order; $x);
def _jaq_yn($order; $x): yn($order; $x);
def jn($order; $x): _jaq_jn($order | _order; $x);
def yn($order; $x): _jaq_yn($order | _order; $x);
def tonumber: _tonumber;
def fromjson: _fromjson;
def toboolean: if . == "true" then true elif . == "false" then false else _expect(isboolean; "boolean") end;
def todate: if isnumber then trunc | _weigh end | strftime("%Y-%m-%dT%H:%M:%SZ");
def todateiso8601: todate;
def fromdate: strptime("%Y-%m-%dT%H:%M:%SZ") | mktime;
def fromdateiso8601: fromdate;

# Generators
def _count: _expect(isnumber and . >= 0; "count");
def _jaq_limit($n; f): limit($n; f);
def _jaq_skip($n; f): skip($n; f);
def _jaq_range($from; $to; $by): range($from; $to; $by);
def limit($n; f): _jaq_limit($n | _count; f);
def skip($n; f): _jaq_skip($n | _count | floor; f);
def nth($n; f): first(skip($n; f));
def range($from; $to; $by): if $by == 0 then empty else _jaq_range($from; $to; $by) end;
def range($from; $to): _jaq_range($from | _number; $to | _number; 1);
def range($to): range(0; $to);

# Lists and maps
def _last: .[-1];
def first: _at(0);
def last: _at(-1);
def nth($n): _at($n);
def reverse: [_at(length - 1 - range(length))];
def transpose: [range(map(length) | max // 0) as $n | map(_at($n))];
def map_values(f): .[] |= first(f | _weigh);
def walk(f): .. |= (f | _weigh);
def _flatten($depth): [.[] | if isarray and $depth != 0 then _flatten($depth - 1)[] end];
def flatten($depth): _flatten($depth | _count);
def flatten: _flatten(-1);
def _jaq_has($key): has($key);
def has($key): . != null and (_key($key | _scalar) as $key | ($key | isstring or . >= 0) and _jaq_has($key));
def in(container): . as $key | container | has($key);
def _jaq_contains($part): if isstring then . else _searchable($part) end | contains($part);
def contains($part): _expect(type == ($part | type) and (. == $part or (isboolean | not)); $part | type) | _jaq_contains($part);
def inside($whole): . as $part | $whole | contains($part);
def _jaq_indices($part): _searchable($part) | indices($part);
def indices($part): if . == null or isobject then _at($part) else _jaq_indices($part) end;
def index($part): indices($part) | first;
def rindex($part): indices($part) | last;
def from_entries:
  reduce .[] as $entry ({};
    ($entry | .key // .Key // .name // .Name | _string) as $key
    | . + {($key): ($entry | if has("value") then .value else .Value end)});
def with_entries(f): to_entries | map(f) | from_entries;
def IN(source): any(source == .; .);
def IN(source; other): any(source == other; .);
def INDEX(source; key): reduce source as $row ({}; . + {($row | key | tostring): $row});
def INDEX(key): INDEX(.[]; key);

# Strings
def trimstr($ends): ltrimstr($ends) | rtrimstr($ends);
def join($separator):
  [.[] | if . == null then "" else _scalar | tostring end]
  | if . == [] then "" else reduce .[1:][] as $item (.[0]; . + $separator + $item) end;
def _row(quote): _expect(isarray; "row") | map(if isstring then quote end);
def @csv: _row("\"\(split("\"") | join("\"\""))\"") | join(",");
def @tsv:
  _row(reduce (["\\", "\\\\"], ["\t", "\\t"], ["\n", "\\n"], ["\r", "\\r"]) as [$raw, $escaped]
    (.; split($raw) | join($escaped)))
  | join("\t");
def @base64d: tostring | (split("=")[0] // "") | . + ["", "=", "==", "="][length % 4] | decode_base64;

# Regular expressions. The helpers of jaq's own are hidden, since their searches have no bound.
def _hidden($name): error("\($name) is not supported: use match");
def matches($pattern; $flags): _hidden("matches");
def split_matches($pattern; $flags): _hidden("split_matches");
def split_($pattern; $flags): _hidden("split_");
def scan_($pattern; $flags): _hidden("scan_");
def match($pattern; $flags): _matches($pattern; "" + $flags)[];
def match($pattern): if ($pattern | isarray) then match($pattern[0]; $pattern[1]) else match($pattern; "") end;
def test($pattern; $flags): [match($pattern; $flags)] != [];
def test($pattern): [match($pattern)] != [];
def _named: reduce (.captures[] | select(.name)) as $group ({}; . + {($group.name): $group.string});
def capture($pattern; $flags): match($pattern; $flags) | _named;
def capture($pattern): match($pattern) | _named;
def scan($pattern; $flags): match($pattern; "g" + $flags) | if .captures == [] then .string else [.captures[].string] end;
def scan($pattern): scan($pattern; "");
# The pieces of the input before, between and after $matches.
def _gaps($matches):
  [0, ($matches[] | .offset, .offset + .length), null] as $edges
  | [range(0; $edges | length; 2) as $n | .[$edges[$n]:$edges[$n + 1]]];
def split($pattern; $flags): _gaps([match($pattern; "g" + $flags)]);
def splits($pattern; $flags): split($pattern; $flags)[];
def splits($pattern): splits($pattern; "");
def sub($pattern; replacement; $flags):
  [match($pattern; $flags)] as $matches
  | _gaps($matches) as $gaps
  | [$matches[] | _named | [replacement]] as $choices
  | ($choices | map(length) | max // 0) as $results
  | if $results == 0 then .
    else range($results) as $result
      | reduce range($matches | length) as $n (""; . + ($choices[$n][$result:$result + 1] | map($gaps[$n] + .))[0])
      | . + $gaps[-1]
    end;
def sub($pattern; replacement): sub($pattern; replacement; "");
def gsub($pattern; replacement; $flags): sub($pattern; replacement; "g" + $flags);
def gsub($pattern; replacement): sub($pattern; replacement; "g");
