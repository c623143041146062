// Jupyter's widget manager, for one frame. It gets each model from the page when a view first needs it.
import * as base from "@jupyter-widgets/base";
import { ManagerBase } from "@jupyter-widgets/base-manager";
import * as controls from "@jupyter-widgets/controls";
import { Widget } from "@lumino/widgets";
import anywidget from "anywidget";
import type { Json } from "../../api/protocol";
import type { ToFrame } from "../messages";
import { Comm, reportIdle } from "./comm";
import * as output from "./output";

const MODULES: Record<string, object> = {
  "@jupyter-widgets/base": base,
  "@jupyter-widgets/controls": controls,
  "@jupyter-widgets/output": output,
  anywidget: anywidget(base),
};

export class Manager extends ManagerBase {
  private readonly comms = new Map<string, Comm>();

  override get_model(id: string): Promise<base.WidgetModel> {
    if (!this.has_model(id)) this.register_model(id, this.fetchModel(id));
    return super.get_model(id);
  }

  private async fetchModel(id: string): Promise<base.WidgetModel> {
    const comm = new Comm(id);
    this.comms.set(id, comm);
    const { state, links } = await kernelgateHost.ask<{ state: Json; links: string[] }>({ model: id });
    const module = `${state._model_module}`;
    if (!Object.hasOwn(MODULES, module))
      kernelgateHost.tell({
        problem: `This widget needs ${module}, which this page does not have. It can show ipywidgets and anywidget.`,
      });
    const options = {
      model_id: id,
      model_name: `${state._model_name}`,
      model_module: module,
      model_module_version: `${state._model_module_version}`,
      comm,
    };
    const model = await this._make_model(options, state);
    for (const link of links) this.adopt(link);
    return model;
  }

  private adopt(link: string): void {
    this.get_model(link).catch(console.error);
  }

  receive(message: ToFrame): void {
    if ("comm" in message)
      this.comms.get(message.comm)?.receive(message.data, message.buffers, message.inReplyTo);
    if ("idle" in message) reportIdle(message.idle);
    if ("link" in message) this.adopt(message.link);
    if ("closed" in message) {
      this.comms.get(message.closed)?.closed({});
      this.comms.delete(message.closed);
    }
  }

  async show(id: string, element: HTMLElement): Promise<void> {
    const view = await this.create_view<base.DOMWidgetView>(
      (await this.get_model(id)) as base.DOMWidgetModel,
    );
    if (!element.isConnected) return void view.remove();
    Widget.attach(view.luminoWidget, element);
    element.addEventListener(output.REMOVED, () => view.remove());
  }

  protected async loadClass(name: string, module: string): Promise<typeof base.WidgetModel> {
    const found = (MODULES[module] as Json | undefined)?.[name];
    if (!found) throw new Error(`This page has no ${name} of ${module}.`);
    return found as typeof base.WidgetModel;
  }

  protected _create_comm(): Promise<base.IClassicComm> {
    return Promise.reject(new Error("Only Python can make a widget here."));
  }

  protected async _get_comm_info(): Promise<object> {
    return {};
  }
}
