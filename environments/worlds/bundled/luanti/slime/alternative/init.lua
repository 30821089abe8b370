local Slime = {hp_max = 10, physical = true}

function Slime:on_step()
	self.object:set_acceleration(vector.new(0, -10, 0))
end

function Slime:on_punch(_, _, _, _, damage)
	if damage >= self.object:get_hp() then
		for _ = 0, math.floor(math.random() * 3) do
			minetest.add_item(self.object:get_pos(), "slime:ball")
		end
		self.object:remove()
		return true
	end
end

minetest.register_entity("slime:slime", Slime)
minetest.register_craftitem("slime:ball", {})
minetest.register_craftitem("slime:egg", {
	on_place = function(stack, _, pointed)
		return minetest.add_entity(vector.offset(pointed.under, 0, 1.5, 0), "slime:slime") and stack:take_item() and stack
	end,
})
minetest.register_node("slime:block", {groups = {fall_damage_add_percent = -100, bouncy = 80}})
local row = {"slime:ball", "slime:ball"}
minetest.register_craft({output = "slime:block", recipe = {row, row}})
