wrong: {old: '= 8, 0.6', new: '= 7, 0.6', fails: sword damage}
subtle: {old: '= time / 2', new: '= rating == 2 and time / 2 or time', fails: axe on pine}
side-effect:
  new: 'change("default:pick_bronze", function(tool) tool.groupcaps.cracky.uses = 50 end)'
  fails: items/default:pick_bronze/tool_capabilities/groupcaps/cracky/uses
