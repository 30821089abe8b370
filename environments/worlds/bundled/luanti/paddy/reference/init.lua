local REACH, LONGEST_DROUGHT = 4, 3
local FACES = {vector.new(1, 0, 0), vector.new(0, 1, 0), vector.new(0, 0, 1)}

local function draw(pos, pipes)
	for _, face in ipairs(FACES) do
		for _, near in ipairs({vector.add(pos, face), vector.subtract(pos, face)}) do
			local name, meta = minetest.get_node(near).name, minetest.get_meta(near)
			if name == "paddy:tank" and meta:get_int("water") > 0 then
				meta:set_int("water", meta:get_int("water") - 1)
				return true
			elseif name == "paddy:pipe" and pipes < REACH and draw(near, pipes + 1) then
				return true
			end
		end
	end
end

local function watered(pos)
	for _, sprinkler in ipairs(minetest.find_nodes_in_area(vector.offset(pos, -2, 1, -2), vector.offset(pos, 2, 1, 2), "paddy:sprinkler")) do
		if draw(sprinkler, 0) then
			return true
		end
	end
end

local function tend(pos)
	local soil, above = minetest.get_meta(pos), vector.offset(pos, 0, 1, 0)
	local moisture, nutrients, name = soil:get_int("moisture"), soil:get_int("nutrients"), minetest.get_node(above).name
	moisture = moisture < 5 and watered(pos) and 10 or math.max(0, moisture - 1)
	soil:set_int("moisture", moisture)
	local stage, crop = tonumber(name:match("^paddy:rice_([123])$")), minetest.get_meta(above)
	if stage then
		crop:set_int("drought", moisture == 0 and crop:get_int("drought") + 1 or 0)
		if crop:get_int("drought") >= LONGEST_DROUGHT then
			minetest.set_node(above, {name = "paddy:withered"})
		elseif moisture >= 3 and nutrients > 0 then
			minetest.set_node(above, {name = "paddy:rice_" .. stage + 1})
			soil:set_int("nutrients", nutrients - 1)
		end
	elseif name == "air" and moisture > 0 then
		soil:set_int("nutrients", math.min(6, nutrients + 1))
	end
	return true
end

local function block(name, texture, definition)
	definition.description, definition.tiles, definition.groups = name, {texture}, {oddly_breakable_by_hand = 2}
	minetest.register_node("paddy:" .. name, definition)
end

block("pipe", "default_copper_block.png", {})
block("sprinkler", "default_bronze_block.png", {})
block("soil", "default_dirt.png", {on_timer = tend, on_construct = function(pos)
	minetest.get_meta(pos):set_int("nutrients", 6)
	minetest.get_node_timer(pos):start(10)
end})
block("tank", "default_steel_block.png", {on_rightclick = function(pos, _, _, stack)
	local meta = minetest.get_meta(pos)
	if stack:get_name() == "bucket:bucket_water" and meta:get_int("water") <= 60 then
		meta:set_int("water", meta:get_int("water") + 40)
		return ItemStack("bucket:bucket_empty")
	end
	return stack
end})
for stage = 1, 4 do
	local harvest = {"paddy:seed", stage == 4 and "paddy:grain 3" or nil}
	block("rice_" .. stage, "default_grass_" .. stage .. ".png", {drawtype = "plantlike", drop = {items = {{items = harvest}}}})
end
block("withered", "default_dry_shrub.png", {drawtype = "plantlike", drop = ""})

minetest.register_craftitem("paddy:grain", {description = "Rice", inventory_image = "farming_flour.png"})
minetest.register_craftitem("paddy:seed", {
	description = "Rice Seed",
	inventory_image = "farming_wheat_seed.png",
	on_place = function(stack, _, pointed)
		local above = vector.offset(pointed.under, 0, 1, 0)
		if minetest.get_node(pointed.under).name == "paddy:soil" and minetest.get_node(above).name == "air" then
			minetest.set_node(above, {name = "paddy:rice_1"})
			stack:take_item()
		end
		return stack
	end,
})
