window.__ModuleLoader__.load({id:'dsh-token-optimizer',factory:()=>({apply(){}})})
