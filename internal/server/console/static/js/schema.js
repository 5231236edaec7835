// Reads the service's OpenAPI document, which drives the form and the API reference.

export class Schemas {
  constructor(doc) {
    this.doc = doc;
  }

  static async load() {
    const reply = await fetch('openapi.json');
    if (!reply.ok) throw new Error(`openapi.json answered HTTP ${reply.status}.`);
    return new Schemas(await reply.json());
  }

  /** The name of the definition that a schema refers to, if it does. */
  static refName = (schema) => (schema.$ref ?? schema.allOf?.[0].$ref)?.split('/').pop();

  /** Follows a reference. The field's own description wins; its type's stays as `about`. */
  resolve(schema) {
    const target = this.doc.definitions[Schemas.refName(schema)];
    return target ? { ...target, ...schema, about: target.description } : schema;
  }

  /** The fields of a NodePool that a caller writes, by name. */
  get spec() {
    const pool = this.resolve(this.doc.paths['/v1/clusters/{cluster}/nodePools/{nodePool}'].get.responses[200].schema);
    return Object.fromEntries(Object.entries(pool.properties).filter(([name, s]) => !s.readOnly && !['name', 'etag'].includes(name)));
  }

  /** A pool with only its spec. */
  specOf(pool) {
    const { spec } = this;
    return structuredClone(Object.fromEntries(Object.entries(pool).filter(([name]) => name in spec)));
  }
}

/** Splits an enum's description into its introduction and the meaning of each value. */
export function enumNotes(description = '') {
  const [intro, ...parts] = `\n${description}`.split(/\n ?- ([A-Z0-9_]+): /);
  const notes = {};
  for (let i = 0; i < parts.length; i += 2) notes[parts[i]] = parts[i + 1];
  return { intro: intro.trim(), notes };
}
