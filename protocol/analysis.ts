import { z } from 'zod';
import { isRecord, optional, shallow } from './ava/values.js';

/** The model is sent the whole schema with every analysis. */
const MAX_SCHEMA_CHARS = 16_000;

const TYPES = ['string', 'number', 'integer', 'boolean', 'object', 'array', 'null'];

function isPattern(source: string): boolean {
  try {
    new RegExp(source, 'u');
    return true;
  } catch {
    return false;
  }
}

/** What a reference such as `#/$defs/address` points to. */
function target(root: unknown, reference: string): unknown {
  const [start, ...path] = reference
    .split('/')
    .map((name) => name.replaceAll('~1', '/').replaceAll('~0', '~'));
  const step = (part: unknown, name: string) =>
    part instanceof Object && Object.hasOwn(part, name) ? (part as Record<string, unknown>)[name] : undefined;
  return start === '#' ? path.reduce(step, root) : undefined;
}

const each = (names: string, value: z.ZodType) =>
  Object.fromEntries(names.split(' ').map((name) => [name, value]));

/** JSON Schema's keywords, each with what it takes. Others are annotations, and may be anything. */
function metaSchema(root: unknown): z.ZodType {
  const part = z.lazy(() => z.preprocess((value) => (typeof value === 'boolean' ? {} : value), keywords));
  const keywords: z.ZodType = z
    .looseObject({
      type: z
        .unknown()
        .refine(
          (type) => type === undefined || [type].flat().every((name) => TYPES.includes(name as string)),
          `expected one or more of ${TYPES.join(', ')}`,
        ),
      required: z.array(z.string()),
      enum: z.array(z.unknown()).min(1, 'must not be empty'),
      pattern: z.string().refine(isPattern, 'expected a regular expression'),
      $ref: z.string().refine((to) => target(root, to) !== undefined, 'points to nothing in this schema'),
      ...each('properties patternProperties $defs definitions', z.record(z.string(), part)),
      ...each('items additionalProperties contains propertyNames not if then else', part),
      ...each('allOf anyOf oneOf prefixItems', z.array(part).min(1, 'must not be empty')),
      ...each('minimum maximum exclusiveMinimum exclusiveMaximum multipleOf', z.number()),
      ...each('minLength maxLength minItems maxItems minProperties maxProperties', z.int().min(0)),
    })
    .partial();
  return keywords;
}

const fieldsSchema = shallow(z.record(z.string(), z.unknown())).superRefine((schema, context) => {
  const refuse = (message: string, path: PropertyKey[] = []) =>
    context.addIssue({ code: 'custom', message, path });
  if (JSON.stringify(schema).length > MAX_SCHEMA_CHARS)
    return refuse(`must be at most ${MAX_SCHEMA_CHARS} characters as JSON`);
  const issue = metaSchema(schema).safeParse(schema).error?.issues[0];
  if (issue) return refuse(issue.message, issue.path);
  const { type = 'object', properties, required = [] } = schema;
  if (type !== 'object') return refuse('expected "object"', ['type']);
  if (!isRecord(properties)) return refuse('expected the fields to fill, by name', ['properties']);
  const unknown = (required as string[]).find((name) => !Object.hasOwn(properties, name));
  if (unknown !== undefined) refuse(`${JSON.stringify(unknown)} is not among the properties`, ['required']);
});

/** A persona's `analysis`. */
export const analysisOptions = z.object({
  schema: optional(fieldsSchema).describe('A JSON Schema of the fields to fill: an object with `properties`'),
});
