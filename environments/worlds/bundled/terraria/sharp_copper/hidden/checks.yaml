criteria:
  damage: {measure: item CopperShortsword damage, accept: {equals: 12}}
  use time: {measure: item CopperShortsword useTime, accept: {equals: 10}}
regression:
  tin: {measure: item TinShortsword damage}
may_change:
  - items/CopperShortsword/damage
  - items/CopperShortsword/useTime
