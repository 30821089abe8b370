wrong: {old: 'level >= 16', new: 'level >= 15', fails: peckish players do not}
subtle: {old: 'not player:get_meta():contains(KEY)', new: 'food(player) == 0', fails: respawning and rejoining}
side-effect: {old: '{speed = level', new: '{jump = 0.9, speed = level', fails: jumping}
threshold: {old: 'level >= 16', new: 'level > 16', fails: the thresholds are exact}
