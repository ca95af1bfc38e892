import { $, element, json } from "./shared.js";

const { paths, components } = await json("/openapi.json");

function typeOf(schema) {
  if (schema.$ref) return schema.$ref.split("/").pop();
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" or ");
  if (schema.prefixItems) return `[${schema.prefixItems.map(typeOf).join(", ")}]`;
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  return schema.additionalProperties ? `${typeOf(schema.additionalProperties)} by name` : (schema.type ?? "any");
}

function section(title, description, entries) {
  const items = entries.map(([term, text]) => element("li", {}, element("code", {}, term), ` ${text}`));
  $("reference").append(element("h3", {}, title), element("p", {}, description ?? ""), element("ul", {}, ...items));
}

$("example").textContent = `curl -F photo=@leaf.jpg '${location.origin}/api/predict?measure=true'`;
for (const [path, methods] of Object.entries(paths)) {
  for (const [method, { description, parameters = [], responses }] of Object.entries(methods)) {
    section(`${method.toUpperCase()} ${path}`, description, [
      ...parameters.map(({ name, schema, description }) => [`?${name}`, `${typeOf(schema)}. ${description}`]),
      ...Object.entries(responses).map(([status, response]) => {
        const schema = response.content?.["application/json"].schema;
        return [status, schema ? typeOf(schema) : response.description];
      }),
    ]);
  }
}
for (const [name, { description, properties }] of Object.entries(components.schemas)) {
  section(name, description, Object.entries(properties).map(([key, field]) => [key, `${typeOf(field)}. ${field.description ?? ""}`]));
}
