game: terraria
level: L1
mod: SharpCopper
request: The starting sword should be worth keeping for a while.
requirements:
  - The Copper Shortsword deals 12 damage.
  - Its use time is 10.
  - No other item changes.
protected: [build.txt]
