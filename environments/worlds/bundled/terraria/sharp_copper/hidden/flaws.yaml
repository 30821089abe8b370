wrong: {file: SharpCopper.cs, old: damage = 12, new: damage = 21, fails: damage}
side-effect: {file: SharpCopper.cs, old: item.useTime = 10;, new: item.useTime = 10; item.crit = 50;, fails: crit}
