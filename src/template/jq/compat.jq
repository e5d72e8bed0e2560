# Paths as jq treats them. jaq updates values in place instead, so it cannot assign through null or
# past the end of a list, and deleting one item shifts the next one to delete.

# `_key` raises jq's error for a key of the wrong type.
def _at($key): .[_key($key)];
def _slice($from; $to):
  .[_key({start: ($from | if isnumber then floor end), end: ($to | if isnumber then ceil end)})];

def _parts($path): if ($path | isarray) then $path else error("a path must be a list") end;
def getpath($path): reduce _parts($path)[] as $key (.; .[_key($key)]);
def _set($path; $value):
  if $path == [] then $value | _weigh
  else _key($path[0]) as $key
    | (.[$key] | _set($path[1:]; $value)) as $new
    | if ($key | isstring) then (. // {}) | .[$key] = $new
      elif isstring then error("cannot assign to a slice of a string")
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
  elif isstring then error("cannot delete from a string")
  else _key($path[0]) as $key
    | if ($key | isstring) then (.[$key] as $_ | select(has($key)) | $key)
      else (.[$key] as $_ | [range(length)][$key] | if isarray then .[] else values end)
      end as $step
    | [$step] + (.[$step] | _existing($path[1:]))
  end;
def delpaths($paths):
  reduce ([_existing(_parts(_parts($paths)[]))] | unique | reverse[]) as $path
    (.; if $path == [] then null else getpath($path[:-1]) |= _without($path[-1]) end);
def del(paths): delpaths([path(paths)]);

# `paths = value` and `paths |= update`. An update without a result deletes its path, after all the others are done.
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
