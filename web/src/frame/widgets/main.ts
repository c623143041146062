// The script that a frame loads to show widgets.
import { Manager } from "./manager";
import { mathJax } from "./maths";

const manager = new Manager();
Object.assign(window, { MathJax: mathJax });
document.head.append(Object.assign(document.createElement("style"), { textContent: WIDGET_STYLES }));
addEventListener("message", ({ source, data }) => source === parent && manager.receive(data));
kernelgateHost.showWidget = (id, element) => manager.show(id, element);
