import { dereference, validate, type Schema } from '@cfworker/json-schema';
import { isRecord } from '../../protocol/ava/values.js';
import {
  checkArguments,
  mapValues,
  subschemas,
  usableSchema,
  type SchemaObject,
} from '../tools/tool-schema.js';

/** The most fields that a message names. */
const MAX_NAMED = 10;

export interface CheckedFields {
  /** Each is valid under its own schema, but for the required values that `gap` names. */
  fields: Record<string, unknown>;
  /** The model's, and a retry may mend them. The fields at fault are left out. */
  faults: string[];
  /** What the schema wants and the call did not give. It is no fault, since a retry would press the model to invent it. */
  gap?: string;
}

/** Keeps as much of a model's fields as the schema allows. */
export function checkFields(schema: SchemaObject, given: Record<string, unknown>): CheckedFields {
  if (!problemIn(schema, given)) return { fields: given, faults: [] };
  const { properties, patternProperties, additionalProperties, $defs, definitions } = schema;
  const ofOneField = {
    type: 'object',
    properties,
    patternProperties,
    additionalProperties,
    $defs,
    definitions,
  };
  const isValid = (name: string, value: unknown) => !problemIn(ofOneField, { [name]: value });
  const ofPartialField = withoutRequired(ofOneField);

  const { value: fitted = {}, missing } = new NullFitter(schema).fit(given);
  const faults: string[] = [];
  const fields = mapValues(fitted as Record<string, unknown>, (name, value) => {
    if (isValid(name, value)) return value;
    if (name in given && isValid(name, given[name])) return given[name];
    const isPartial = missing.some((path) => path.startsWith(`${name}.`));
    const fault = problemIn(isPartial ? ofPartialField : ofOneField, { [name]: value });
    if (fault) faults.push(fault);
    return fault ? undefined : value;
  });

  // A rule between fields, such as one that is required only with another, shows in no single field.
  const unmet = faults.length === 0 ? problemIn(schema, fields) : undefined;
  const named = missing.slice(0, MAX_NAMED).join(', ');
  const gap = named ? `The call did not give these required fields: ${named}.` : unmet;
  return { fields, faults: faults.slice(0, MAX_NAMED), gap };
}

function problemIn(parameters: SchemaObject, value: unknown): string | undefined {
  const tool = { type: 'function', function: { name: 'fields', parameters } } as const;
  const checked = checkArguments(tool, JSON.stringify(value));
  return 'problem' in checked ? checked.problem.replace(/^(Arguments|The arguments)/, '"fields"') : undefined;
}

function withoutRequired(schema: SchemaObject): SchemaObject {
  const drop = (key: string, value: unknown) =>
    key === 'required' && Array.isArray(value) ? undefined : value;
  return JSON.parse(JSON.stringify(schema, drop)) as SchemaObject;
}

interface Fitted {
  /** Undefined if the call gave none of it. */
  value: unknown;
  /** The paths of the required values that were not given and cannot be null. */
  missing: string[];
}

const isGiven = (value: unknown) => value !== undefined && value !== null;

/** The model writes null for what the call did not give. A schema may want that left out, or present as null. */
class NullFitter {
  readonly #root: SchemaObject;
  readonly #known: Record<string, Schema | boolean>;

  constructor(schema: SchemaObject) {
    this.#root = usableSchema(schema) as SchemaObject;
    this.#known = dereference(this.#root);
  }

  fit(given: Record<string, unknown>): Fitted {
    return this.#fitObject(given, this.#applying([this.#root]), '');
  }

  #fit(value: unknown, schemas: SchemaObject[], path: string): Fitted {
    const applying = this.#applying(schemas);
    if (Array.isArray(value)) {
      const ofItems = applying.flatMap((one) => subschemas(one, 'items'));
      const items = value.map((item, at) => this.#fit(item, ofItems, `${path}${at}.`));
      return {
        value: items.map(({ value }) => value).filter(isGiven),
        missing: items.flatMap(({ missing }) => missing),
      };
    }
    if (!isRecord(value)) return { value: value ?? undefined, missing: [] };
    const fitted = this.#fitObject(value, applying, path);
    const parts = Object.values(fitted.value as object);
    const isKept = parts.some(isGiven) || (parts.length > 0 && fitted.missing.length === 0);
    return isKept ? fitted : { value: undefined, missing: [] };
  }

  #fitObject(given: Record<string, unknown>, applying: SchemaObject[], path: string): Fitted {
    const required = applying.flatMap(({ required = [] }) => required as string[]);
    const declared = applying.flatMap((one) => subschemas(one, 'properties'));
    const missing: string[] = [];
    const unset = Object.fromEntries(required.map((name) => [name, null]));
    const value = mapValues({ ...unset, ...given }, (name, part) => {
      const schemas = declared.flatMap((properties) => subschemas(properties, name));
      const fitted = this.#fit(part, schemas, `${path}${name}.`);
      missing.push(...fitted.missing);
      if (fitted.value !== undefined) return fitted.value;
      const allowsNull = (one: Schema) => validate(null, one, '2020-12', this.#known).valid;
      if (schemas.length > 0 && schemas.every(allowsNull)) return null;
      if (required.includes(name)) missing.push(path + name);
      return undefined;
    });
    return { value, missing };
  }

  /** These schemas, and those that they bring in: by `$ref`, by `allOf`, or as the only alternative to null. */
  #applying(schemas: SchemaObject[]): SchemaObject[] {
    const found = new Set(schemas);
    for (const schema of found) {
      const alternatives = subschemas(schema, 'anyOf', 'oneOf').filter(({ type }) => String(type) !== 'null');
      const target = this.#known[(schema as Schema).__absolute_ref__ ?? ''];
      const brought = [
        target,
        ...subschemas(schema, 'allOf'),
        ...(alternatives.length === 1 ? alternatives : []),
      ];
      for (const one of brought) if (isRecord(one)) found.add(one);
    }
    return [...found];
  }
}
