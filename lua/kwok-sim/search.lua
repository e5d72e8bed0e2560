-- Finds the rate at which something falls behind.

local search = {}

local BISECTIONS = 2

---Doubles the rate until `keeps_up` returns false, then bisects between the last two rates.
---@param first number The rate to start from.
---@param most number The highest rate to try.
---@param keeps_up fun(rate: number): boolean
---@return number good The highest rate that it kept up with, or 0.
---@return number? bad The lowest at which it fell behind, if there is one up to `most`.
function search.knee(first, most, keeps_up)
  local good = 0
  local rate = first
  while keeps_up(rate) do
    if rate >= most then return rate, nil end
    good = rate
    rate = math.min(2 * rate, most)
  end

  local bad = rate
  for _ = 1, BISECTIONS do
    local middle = (good + bad) // 2
    if middle <= good then break end

    if keeps_up(middle) then
      good = middle
    else
      bad = middle
    end
  end
  return good, bad
end

return search
