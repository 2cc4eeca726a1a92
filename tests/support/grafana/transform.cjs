// Reads a list of {frames, transformations}, and prints the tables that Grafana's own code makes.
const { window } = new (require("jsdom").JSDOM)("", { url: "http://localhost/" });
Object.assign(globalThis, { window, document: window.document });
const { standardTransformers, standardTransformersRegistry, toDataFrame, transformDataFrame, getFieldDisplayName } = require("@grafana/data");
const { lastValueFrom } = require("rxjs");

const known = new Map(Object.values(standardTransformers).map((each) => [each.id, each]));
standardTransformersRegistry.setInit(() => [...known].map(([id, transformation]) => ({ id, name: id, transformation })));

async function tables({ frames, transformations }) {
  const made = await lastValueFrom(transformDataFrame(transformations, frames.map(toDataFrame)));
  return made.map((frame) => frame.fields.map((field) => [getFieldDisplayName(field, frame, made), field.values]));
}

Promise.all(JSON.parse(require("fs").readFileSync(0, "utf8")).map(tables)).then((all) => console.log(JSON.stringify(all)));
