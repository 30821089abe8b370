game: luanti
level: L4
mod: paddy
request: Add rice farming, in which water, soil and crop depend on each other.
requirements:
  - Everything below happens once every 10 s. Soil is the node paddy:soil, with the metadata integers "moisture" (0 to 10, at first 0) and "nutrients" (0 to 6, at first 6).
  - paddy:tank holds up to 100 units in the metadata integer "water". A right click with a bucket of water adds 40 and leaves an empty bucket, unless the tank would overflow.
  - A paddy:sprinkler draws from a tank that it reaches by faces through at most 4 paddy:pipe nodes. It waters soil one level below it and within 2 nodes along x and z.
  - Watering sets a soil's moisture to 10 and costs 1 unit, and is done only for soil whose moisture is below 5. Soil that is not watered loses 1 moisture.
  - Placing paddy:seed on soil plants paddy:rice_1 above it. It cannot be planted elsewhere.
  - Rice on soil with moisture of 3 or more and some nutrients grows a stage, up to paddy:rice_4, and each stage takes 1 nutrient.
  - Unripe rice that finds its soil at moisture 0 three times in a row becomes paddy:withered, which drops nothing.
  - Ripe rice drops 3 paddy:grain and a seed, and unripe rice only a seed. Both are dug by hand.
  - Soil with air above it and some moisture regains 1 nutrient.
