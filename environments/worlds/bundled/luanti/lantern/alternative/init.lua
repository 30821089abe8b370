local function toggle(pos, node, _, stack)
	node.name = node.name == "lantern:on" and "lantern:off" or "lantern:on"
	minetest.set_node(pos, node)
	return stack
end

minetest.register_node("lantern:off", {paramtype2 = "facedir", groups = {dig_immediate = 2}, on_rightclick = toggle})
minetest.register_node("lantern:on", {
	paramtype2 = "facedir", light_source = 12, on_rightclick = toggle,
	groups = {dig_immediate = 2, not_in_creative_inventory = 1}, drop = {items = {{items = {"lantern:off"}}}},
})
local cap = {"", "default:copper_ingot", ""}
minetest.register_craft({output = "lantern:off", recipe = {cap, {"", "default:torch", ""}, cap}})
