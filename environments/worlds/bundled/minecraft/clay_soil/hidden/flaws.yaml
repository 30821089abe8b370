wrong:
  file: src/main/resources/data/minecraft/loot_table/blocks/dirt.json
  old: "0.25"
  new: "0.75"
  fails: clay a quarter of the time
