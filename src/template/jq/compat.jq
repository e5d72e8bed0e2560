# Paths as jq treats them. jaq updates values in place instead, so it cannot assign through null or
# past the end of a list, and deleting one item shifts the next one to delete.

def _parts($path): if ($path | isarray) then $path else error("a path must be a list") end;
def _set($path; $value):
  if $path == [] then $value
  else $path[0] as $key
    | (.[$key] | _set($path[1:]; $value)) as $new
    | if ($key | isstring) then (. // {}) | .[$key] = $new
      elif ($key | isobject) then (. // []) | .[$key.start:$key.end] = $new
      elif $key < -length then error("out of bounds negative array index")
      else (. // []) + [range(length; $key + 1) | null] | .[$key] = $new
      end
  end;
def setpath($path; $value): _set(_parts($path); $value);

# The existing paths that $path stands for, with slices and negative indices spelled out.
def _existing($path):
  if $path == [] then []
  elif . == null then empty
  else $path[0] as $key
    | if ($key | isstring) then (.[$key] as $_ | select(has($key)) | $key)
      else (.[$key] as $_ | [range(length)][$key] | if isarray then .[] else values end)
      end as $step
    | [$step] + (.[$step] | _existing($path[1:]))
  end;
def delpaths($paths):
  reduce ([_existing(_parts($paths[]))] | unique | reverse[]) as $path
    (.; if $path == [] then null else getpath($path) |= empty end);
def del(paths): delpaths([path(paths)]);

def _assign(paths; $value): reduce path(paths) as $path (.; setpath($path; $value));
def _modify(paths; update):
  [path(paths)] as $paths
  | def from($n; $emptied):
      if $n == ($paths | length) then delpaths($emptied)
      else [first(getpath($paths[$n]) | update)] as $new
        | if $new == [] then from($n + 1; $emptied + [$paths[$n]])
          else setpath($paths[$n]; $new[0]) | from($n + 1; $emptied)
          end
      end;
    from(0; []);

def pick(paths): . as $whole | reduce path(paths) as $path (null; setpath($path; $whole | getpath($path)));
def leaf_paths: paths(scalars);
def from_entries:
  reduce .[] as $entry ({};
    ($entry | .key // .k // .name // .Name // .K // .Key | tostring) as $key
    | . + {($key): ($entry | if has("value") then .value elif has("Value") then .Value else .v end)});
def with_entries(f): to_entries | map(f) | from_entries;
def join($separator): [.[] | if . == null then "" else tostring end] | if . == [] then "" else reduce .[1:][] as $item (.[0]; . + $separator + $item) end;
def IN(source): any(source == .; .);
def IN(source; other): any(source == other; .);
def INDEX(source; key): reduce source as $row ({}; . + {($row | key | tostring): $row});
def INDEX(key): INDEX(.[]; key);
def @csv: map(if isstring then "\"\(gsub("\""; "\"\""))\"" end) | join(",");
def @tsv: map(if isstring then gsub("\\\\"; "\\\\") | gsub("\t"; "\\t") | gsub("\n"; "\\n") | gsub("\r"; "\\r") end) | join("\t");
def _remainder($left; $right): ($left | trunc | _weigh) % ($right | trunc | _weigh);
def ltrimstr($prefix): if isstring and ($prefix | isstring) and startswith($prefix) then .[($prefix | length):] end;
def rtrimstr($suffix): if isstring and ($suffix | isstring) and endswith($suffix) then .[:length - ($suffix | length)] end;
def reverse: if isstring then explode | reverse | implode else [.[length - 1 - range(length)]] end;
